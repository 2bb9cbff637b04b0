"""One capture to small mergeable tables: the unit of parallel and remote work."""
