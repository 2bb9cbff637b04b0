"""The functions that `xtrace` offers, apart from those of `Trace`, recording and export."""
