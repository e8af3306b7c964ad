"""Models: embed an image once, then decode many prompts."""
