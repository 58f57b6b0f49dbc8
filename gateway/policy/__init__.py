"""Decides what becomes of a call, and words its report. No I/O."""
