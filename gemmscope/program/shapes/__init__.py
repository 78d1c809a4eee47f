"""Which of my GEMMs matter, and what do I pad them to?"""
