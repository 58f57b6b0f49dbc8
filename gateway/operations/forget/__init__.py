"""Erases a text or a key from the gateway's records."""
