"""Lists, shows, approves and rejects the writes that are held for review."""
