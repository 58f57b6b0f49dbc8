"""Runs in a checkout of release 63aeddf: plans each story on stdin as that release would."""

import asyncio
import json
import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace as Fake

sys.path[0] = str(Path.cwd())
[source] = (path for path in Path("gateway").rglob("*.py") if "class _Walk" in path.read_text())
released = import_module(".".join(source.with_suffix("").parts))


async def planned(versions, writers, sets):
    names = [released.revision("team", "it", each) for each in versions]
    kept = {name: Fake(content=each) for name, each in zip(names, versions, strict=True)}

    async def versions_of(_, wanted):
        return [kept[name] for _, name in wanted]

    async def writes_to(*_):
        numbers = range(1, len(names))
        return [
            released.Write(str(n), "applied", names[n - 1], names[n], [], False) for n in numbers
        ]

    released.writes_to = writes_to
    store = Fake(name="team", ledger=Fake(versions=versions_of))
    target = Fake(revision=None, entries=[str(n) for n, who in enumerate(writers) if who == "bob"])
    address = Fake(lookup=Fake(sets=sets))
    item = Fake(key="it", revision=names[-1], content=versions[-1], address=address)
    undo = await released.plan(store, target, item, True)
    return [not undo.left, undo.wanted]


async def main():
    print(json.dumps([await planned(*story) for story in json.load(sys.stdin)]))


asyncio.run(main())
