"""Undoes some writes, and keeps the others."""
