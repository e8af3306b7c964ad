"""Hardening: training the mask decoder, after which a careless box gives the careful one's mask."""

VERSION = 1
"""Of the recipe. Raise it when a change to this package changes the weights that come out."""
