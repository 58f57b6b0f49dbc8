"""Work on a config or a pack."""

COMMANDS = ["probe", "explain", "call", "pin", "schema"]
