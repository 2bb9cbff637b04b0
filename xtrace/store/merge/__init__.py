"""The reduced captures of one run as a whole, and selections from it."""
