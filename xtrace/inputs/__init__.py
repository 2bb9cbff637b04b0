"""Paths, URLs and archives; each file format; which files may make a run."""
