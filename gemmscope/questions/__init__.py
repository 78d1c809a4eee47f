"""A folder for each question: its spec, how it is measured, its verdict, its figures and its command."""
