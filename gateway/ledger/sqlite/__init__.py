"""The ledger of a single gateway, in a file."""
