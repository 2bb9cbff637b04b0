"""Which captures make one run, by what they hold."""
