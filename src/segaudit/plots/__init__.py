"""Charts and pictures, in one colour-blind-safe style."""
