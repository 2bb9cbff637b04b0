"""Finds the runs and their captures behind paths, URLs, archives and bytes."""
