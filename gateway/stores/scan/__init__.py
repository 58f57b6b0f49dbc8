"""The scan: reads every item of a store, and records what changed around the gateway."""
