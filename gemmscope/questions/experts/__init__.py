"""How should the experts of a mixture run: in a loop, on streams, as a padded batch, or in one grouped launch?"""
