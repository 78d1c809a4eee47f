"""The commands that run or read the user's program."""
