"""Lays out reports as text that several front ends share: CSV, Markdown and a notebook's HTML."""
