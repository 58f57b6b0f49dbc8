"""Says what would be decided about a call, and by which line of the config."""
