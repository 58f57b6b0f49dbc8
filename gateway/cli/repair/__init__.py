"""Stop harm, and repair it."""

COMMANDS = ["review", "suspend", "resume", "revert", "forget"]
