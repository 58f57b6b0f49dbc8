"""What the tests of scans share."""

import json

from gateway.stores.scan.scan import scan

KEPT = {"history": {}}  # scanned only when a test says so


def save_graph(directory, entities, relations=()):
    """As a person would edit server-memory's file."""
    records = [{"type": "entity"} | each for each in entities]
    records += [{"type": "relation"} | each for each in relations]
    (directory / "new.jsonl").write_text("\n".join(map(json.dumps, records)))
    (directory / "new.jsonl").replace(directory / "memory.jsonl")


async def scanned(gateway, store="team"):
    """How many items a scan takes in, and finds added, changed and removed."""
    found = await scan(gateway.service.runtime.store(store))
    return found.baseline, found.added, found.changed, found.removed


async def drifts(gateway):
    return [(each["before"], each["after"]) for each in await gateway.journal(outcome="drift")]
