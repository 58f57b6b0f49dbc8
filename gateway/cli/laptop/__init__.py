"""Guard a memory on this machine."""

COMMANDS = ["demo", "stdio", "watch", "unwatch", "hook", "status", "move", "stop"]
