"""Back up, and share."""

COMMANDS = ["export", "import"]
