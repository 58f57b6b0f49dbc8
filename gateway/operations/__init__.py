"""What an operator does to a store, a folder each."""
