"""A store at run time: its server, and what the ledger knows of it."""
