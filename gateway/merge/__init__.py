"""Compares and merges contents. No I/O."""
