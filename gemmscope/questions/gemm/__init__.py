"""How fast are these GEMMs?"""
