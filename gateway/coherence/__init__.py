"""The guarded read and the guarded write."""
