"""Compiled programs: instructions, names, cost, buffers and differences."""
