"""The operator's port: health, metrics, the journal API and the console."""
