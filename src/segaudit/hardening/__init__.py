"""Hardening: training the mask decoder, after which a careless box gives the careful one's mask."""

VERSION = 2
"""Of the recipe. Raise it when a change to this package changes the weights that come out."""
