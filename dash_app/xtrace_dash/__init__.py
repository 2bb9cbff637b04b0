"""The dashboard behind `xtrace view`."""
