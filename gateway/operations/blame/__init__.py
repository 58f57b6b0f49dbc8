"""Says who wrote each line or element of an item."""
