"""The whole store, as its scans and writes have put it on record."""
