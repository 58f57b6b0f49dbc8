"""A tool call from its admission to its reply: the guarded read, and the guarded write."""
