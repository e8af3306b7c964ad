"""The one default seed, so that a call from Python, a command and a study agree."""

SEED = 42
