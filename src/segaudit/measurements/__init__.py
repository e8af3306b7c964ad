"""Measurements: a model and a sample in, numbers out."""
