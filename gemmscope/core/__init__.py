"""What every part shares: the notation, the registry of kinds of work, runs, conditions and statistics."""
