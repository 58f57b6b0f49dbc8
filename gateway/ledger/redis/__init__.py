"""The ledger that replicas share."""
