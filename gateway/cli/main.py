"""The `coherence-gateway` command. It imports nothing until it knows what is asked."""

import sys


def main() -> int:
    from gateway.cli.dispatch import dispatch

    return dispatch(sys.argv[1] if sys.argv[1:] else "")
