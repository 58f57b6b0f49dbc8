"""Backends that protect nothing, and log what each write replaced."""

import asyncio
import time
from collections import Counter
from typing import NamedTuple

from tests.coherence.write.groups import PACK
from tests.faults.history import Arrival
from tests.support.agent import MODERN
from tests.support.backend import failure, result


class Kind(NamedTuple):
    isolation: str  # A `serial` one saves all its notes at once, undoing writes that overlap.
    stdio: bool = False
    contained: bool = False  # A write lands only while its child runs; otherwise it is a bridge.
    merge: bool = True
    remembered: bool = False
    lists: bool = False  # It reads and writes many notes in one call, so writes are combined.


STORES = {
    "rows": Kind("key"),
    "file": Kind("serial", merge=False),
    "bridged": Kind("key", stdio=True, remembered=True),
    "child": Kind("serial", stdio=True, contained=True),
    "listed": Kind("serial", merge=False, lists=True),
}
KEYS = ("note-a", "note-b")
CROWDED_KEYS = (*KEYS, "note-c", "note-d", "note-e")  # for writers who come all at once
BAD = "bad"  # A server that takes lists refuses a whole call if one text has a line with this.
LINES = 9  # that clients change: one of its own for each, and one for all
RELATED_TASK = "io.modelcontextprotocol/related-task"

_TOOLS = [
    {"name": name, "inputSchema": {"type": "object", "properties": {each: {} for each in takes}}}
    for name, *takes in (
        ("read_note", "name"),
        ("write_note", "name", "text"),
        ("read_notes", "names"),
        ("write_notes", "notes"),
    )
]
_ABOUT = {"resultType": "complete", "ttlMs": 60_000, "cacheScope": "public", "tools": _TOOLS}
_ABOUT |= {"supportedVersions": [MODERN], "capabilities": {"tools": {}}}


def first_text(key):
    """Every key has one. No two lines that change are adjacent, so any two can be merged."""
    return "".join(f"{key} {number}\nfirst {number}\n" for number in range(LINES))


def settings(name, released):
    """`released` leaves out the keys that the release does not know."""
    kind = STORES[name]
    write = {"kind": "upsert", "keys": "[args.name]", "expect": "after[args.name] == args.text"}
    read = {"kind": "read", "items": '[{"key": args.name, "content": data.text}]'}
    lookup = {"tool": "read_note", "arguments": '{"name": key}', "content": "data.text"}
    pack = {
        "isolation": kind.isolation,
        "lookup": lookup | {"absent": "data.text == null"},
        "tools": {"read_note": read, "write_note": write},
    }
    if kind.lists:
        pack = PACK | {"tools": PACK["tools"] | {"read_note": read}}
    store = {"policy": pack, "prefix": f"{name}_"}
    if released:
        return store
    write["merge"] = {"text": "text"}
    store |= {"history": {}, "merge": kind.merge}
    store |= {"preconditions": "remembered" if kind.remembered else "explicit"}
    return store | ({"contained": True} if kind.contained else {})


class Memory:
    """Awaits `pause(step, call, request)` in a write's lookup, its write and its read-back.

    A call that is made for several writes has no trace. Its steps are "group lookup" and so on.
    """

    def __init__(self, name, history, pause):
        self._name, self._kind, self._history, self._pause = name, STORES[name], history, pause
        self._notes, self._written, self._work = {}, set(), set()

    def serve(self, request):
        self._work.add(work := asyncio.create_task(self._serve(request)))
        work.add_done_callback(self._work.discard)
        return work

    async def _serve(self, request):
        if request.message["method"] != "tools/call":
            return request.answer(result=_ABOUT)
        params = request.message["params"]
        tool, arguments, meta = params["name"], params["arguments"], params["_meta"]
        call = self._history.calls.get(meta.get("traceparent", "")[3:35])
        if tool == "write_note":
            return await self._write(request, [(call, arguments)], meta)
        if tool == "write_notes":
            by_text = {each.text: each for each in self._history.calls.values()}
            notes = [(by_text[note["text"]], note) for note in arguments["notes"]]
            return await self._write(request, notes, meta)
        keys = arguments.get("names") or [arguments["name"]]
        notes = [{"name": key, "text": self._text(self._notes, key)} for key in keys]
        if member := call or (len(keys) > 1 and self._member(keys)):
            step = "read-back" if member.trace in self._written else "lookup"
            await self._pause(step if call else f"group {step}", member, request)
        return request.answer(result=result({"notes": notes} if "names" in arguments else notes[0]))

    def _member(self, keys):
        """A write that this lookup is most likely for."""
        recent = [*self._history.calls.values()][-30:]
        waiting = [c for c in recent if c.read.store == self._name and not c.report]
        waiting = [call for call in waiting if call.read.key in keys]
        replicas = Counter(call.replica for call in waiting)
        return max(waiting[::-1], key=lambda call: replicas[call.replica], default=None)

    def _text(self, notes, key):
        return notes.get(key) or first_text(key)

    async def _write(self, request, notes, meta):
        everyone = " ".join(note["name"] for _, note in notes)
        if any(BAD in note["text"].split() for _, note in notes):
            request.answer(result=failure(f"none of {everyone} was saved"))
            return
        self._written.update(call.trace for call, _ in notes)
        arrivals = [Arrival(c.trace, self._name, time.time(), note["text"]) for c, note in notes]
        self._history.arrivals += arrivals
        if not isinstance(meta.get(RELATED_TASK, {}), dict):  # as the TypeScript SDK does
            arrivals[0].dropped = True
            return
        whole = self._kind.isolation == "serial"
        saved = dict(self._notes) if whole else None
        await asyncio.sleep(0.003)
        if len(notes) > 1:
            self._history.combined.append(len(notes))
        await self._pause("group write" if len(notes) > 1 else "write", notes[0][0], request)
        if self._kind.contained and not await request.peer.running():
            return
        for arrival, (_, note) in [*zip(arrivals, notes, strict=True)][: request.most_notes]:
            old, new = self._notes, (saved if whole else self._notes) | {note["name"]: note["text"]}
            changed = (each for each in old | new if old.get(each) != new.get(each))
            arrival.replaced = {each: self._text(old, each) for each in changed}
            arrival.landed, self._notes, saved = time.time(), new, new
        for arrival in arrivals:
            arrival.refused = not arrival.landed
        if arrivals[-1].refused:
            request.answer(result=failure(f"only some of {everyone} were saved"))
            return
        answer = {"saved": [{"name": note["name"]} for _, note in notes]}
        request.answer(result=result(answer | ({"about": everyone} if request.chatty else {})))
