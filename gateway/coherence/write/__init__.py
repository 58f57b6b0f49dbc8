"""The guarded write: write.py runs the steps for a group of writes, and each step has a file."""
