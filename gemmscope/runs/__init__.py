"""Run files: reading and writing them, the saved ones, and their exports."""
