"""What a report says, apart from how a terminal, a notebook or a page shows it."""
