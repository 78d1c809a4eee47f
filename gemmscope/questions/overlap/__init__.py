"""Does this work run at once on several streams, and does it pay?"""
