"""Brings an export into a store, by guarded writes."""
