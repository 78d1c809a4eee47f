"""Readers of the user's files: profiler traces, logs, tables and model configurations."""
