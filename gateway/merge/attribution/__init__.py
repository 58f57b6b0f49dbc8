"""Follows each line, element and value of an item through its versions."""
