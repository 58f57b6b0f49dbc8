"""The `coherence-gateway` command. It imports nothing until it knows what is asked."""

import sys


def main() -> int:
    if len(sys.argv) == 3 and sys.argv[1] == "hook":  # A host waits for this at each use of a tool.
        from gateway.laptop.hooks import entry, hosts

        if host := hosts.HOOKED.get(sys.argv[2]):
            return entry.main(host)
    from gateway.cli.dispatch import dispatch

    return dispatch(sys.argv[1] if sys.argv[1:] else "")
