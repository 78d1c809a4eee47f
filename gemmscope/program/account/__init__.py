"""A program's steady step, and where all of its time goes."""
