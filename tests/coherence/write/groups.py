"""Makes writes wait together, and gives the fake server tools that take lists."""

import asyncio
from contextlib import asynccontextmanager

from gateway.ledger.base import Lock, Turn
from tests.support.backend import failure, result
from tests.support.processes import eventually

PACK = {
    "isolation": "serial",
    "lookup": {
        "tool": "read_notes",
        "arguments": '{"names": named.name}',
        "records": "data.notes",
        "by": ["name"],
        "content": "record.text",
    },
    "tools": {
        "read_notes": {
            "kind": "read",
            "items": 'data.notes.map(n, {"key": n.name, "content": n.text})',
        },
        "write_notes": {
            "kind": "upsert",
            "keys": "args.notes.map(n, n.name)",
            "combine": {"batch": "notes", "by": ["name"]},
            "expect": "args.notes.all(n, n.name in after && after[n.name] == n.text)",
        },
    },
}


def with_lists(backend):
    """A name that starts with "bad" cannot be written, and one with "broken" cannot be read."""

    def read(seen):
        names = seen.arguments["names"]
        if broken := [name for name in names if name.startswith("broken")]:
            return failure(f"cannot read {broken[0]}")
        found = [name for name in names if name in backend.notes]
        return result({"notes": [{"name": name, "text": backend.notes[name]} for name in found]})

    def write(seen):
        notes = seen.arguments["notes"]
        if bad := [note["name"] for note in notes if note["name"].startswith("bad")]:
            return failure(f"cannot write {bad[0]}")
        backend.notes.update({note["name"]: note["text"] for note in notes})
        return result({"saved": notes})

    backend.always |= {"read_notes": read, "write_notes": write}
    for tool, argument in (("read_notes", "names"), ("write_notes", "notes")):
        schema = {"type": "object", "properties": {argument: {"type": "array"}}}
        backend.tools.append({"name": tool, "inputSchema": schema})
    return backend


def held(backend, tool):
    """Holds the tool's next call until the event is set."""
    go = asyncio.Event()

    async def wait(seen):
        await go.wait()
        return backend.always[tool](seen)

    backend.once(tool, wait)
    return go


def write(agent, name, text="new", **more):
    return agent.call("write_notes", notes=[{"name": name, "text": text}], **more)


@asynccontextmanager
async def locked(gateway):
    """Holds the lock of the store `team`. Gives a function that queues one call behind it."""
    store, lock = gateway.service.runtime.stores["team"], Lock("team", "store")
    assert await store.ledger.acquire(lock, 30) is Turn.GRANTED

    async def queue(call):
        before, task = set(store.gate.writes), asyncio.ensure_future(call)
        while not (task.done() or store.gate.writes - before):
            await asyncio.sleep(0.001)
        return task

    try:
        yield queue
    finally:
        store.ledger.release(lock)


async def queued(gateway, *calls):
    """The tasks of writes that all waited for the lock at once, in this order."""
    async with locked(gateway) as queue:
        return [await queue(call) for call in calls]


async def together(gateway, *calls):
    return await asyncio.gather(*await queued(gateway, *calls))


async def settled(gateway, count):
    """The journal's outcomes by key, once it has this many entries."""

    async def entries():
        found = await gateway.journal()
        return len(found) >= count and found

    found = await eventually(entries)
    assert len({entry["id"] for entry in found}) == len(found) == count
    return {entry["keys"][0]: entry["outcome"] for entry in found}
