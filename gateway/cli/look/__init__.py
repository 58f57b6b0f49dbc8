"""See what happened."""

COMMANDS = ["diff", "grep", "blame", "history", "show", "readers", "journal", "scan"]
