"""What runs inside the user's PyTorch program, and what starts it and reads its reports."""
