"""Every precision on the user's matrices: how fast, how accurate, and whether a row keeps its bits."""
