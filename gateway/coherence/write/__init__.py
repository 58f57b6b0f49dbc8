"""The guarded write: write.py runs the steps, each of which has a file."""
