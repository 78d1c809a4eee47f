"""The user's own program: recording it, reading its files, and saying what to change."""
