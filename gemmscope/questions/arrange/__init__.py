"""Which is the best way to run two GEMMs?"""
