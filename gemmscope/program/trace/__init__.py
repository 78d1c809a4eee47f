"""A recorded program: its model, where its GPU time went, and its figures."""
