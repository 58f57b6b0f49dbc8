"""One memory: a pack and the place of its data, with one window's way to start its server."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import PurePath

from gateway.wire.jsontext import Json


@dataclass(frozen=True)
class Memory:
    policy: str  # a shipped pack's name, or the real path of a pack
    places: list[str]  # sorted: real paths, or names for data that is not in files here
    command: list[str]
    cwd: str
    env: dict[str, str] = field(default_factory=dict)  # the variables that say where the data is
    vars: dict[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """Every release must come to the same name, or an upgrade would leave two gateways."""
        digest = hashlib.sha256(json.dumps([self.policy, self.places]).encode()).hexdigest()
        return digest[:20]

    def overlap(self, other: Json) -> str | None:
        """A place of the other memory's that is one of ours; or, of the same pack, that nests.

        A file server on a whole home directory must not keep every other memory from starting.
        """
        for theirs in map(PurePath, other["places"]):
            for ours in map(PurePath, self.places):
                nested = ours in theirs.parents or theirs in ours.parents
                if ours == theirs or (nested and other["policy"] == self.policy):
                    return str(theirs)
        return None

    def to_json(self) -> bytes:
        return json.dumps(asdict(self)).encode()
