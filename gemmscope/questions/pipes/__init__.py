"""How fast does each instruction issue, and which share a pipe?"""
