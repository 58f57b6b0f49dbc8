"""What every ledger does and stores: locks, records, versions and the journal."""
