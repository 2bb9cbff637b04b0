"""Single events on lanes, for drawing: what a window shows, one span's facts, and search."""
