"""Who waited for whom: a graph of the run, its critical paths, and its replay with changes."""
