"""Timed loops of single instructions, which the Pipes and Shuffle questions share."""
