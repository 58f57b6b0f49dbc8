"""Run a gateway for a team."""

COMMANDS = ["init", "check", "token", "serve"]
