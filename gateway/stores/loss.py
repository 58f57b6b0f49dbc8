"""The news that most of a store has vanished."""

import shlex
from typing import NamedTuple


class Loss(NamedTuple):
    at: str  # the last moment on record before the first item vanished
    lost: int
    had: int

    def command(self, store: str) -> str:
        return shlex.join(["coherence-gateway", "revert", store, "--all", "--at", self.at])

    def sentence(self, store: str) -> str:
        """It has no key and no content, so anyone who may use the store may be told."""
        return (
            f"The store {store} has lost {self.lost:,} of its {self.had:,} items. "
            f"An operator can bring them back with: {self.command(store)}"
        )
