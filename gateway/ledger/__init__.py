"""Locks, the last revision of each key, and the journal."""
