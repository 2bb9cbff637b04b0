"""One capture reduced to tables, and the merged run."""
