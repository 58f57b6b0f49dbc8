"""Finds who was given an item, or what a principal wrote, and tells them of a revert."""
