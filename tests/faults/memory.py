"""Backends that protect nothing, and log what each write replaced."""

import asyncio
import time

import yaml

from tests.faults.history import Arrival
from tests.support.backend import Backend, result
from tests.support.processes import ROOT

KEYS = ("a", "b", "c")
# `file` saves all its notes at once, so a write also undoes others that overlap it.
ISOLATION = {"rows": "key", "file": "serial"}


class Memory(Backend):
    """Awaits `pause(step, call, seen)` in a write's lookup, its write and its read-back."""

    def __init__(self, name, history, pause):
        super().__init__()
        self._name, self._history, self._pause = name, history, pause
        self._written = set()
        self.notes.update(dict.fromkeys(KEYS, "first"))
        self.always = {"read_note": self._read, "write_note": self._write}

    def store(self, **more):
        pack = yaml.safe_load((ROOT / "policies/demo.yaml").read_text())
        pack["isolation"] = ISOLATION[self._name]
        return super().store(policy=pack, prefix=f"{self._name}_", **more)

    def _call(self, seen):
        self.seen.clear()
        parent = seen.params["_meta"].get("traceparent")
        return self._history.calls[parent.split("-")[1]] if parent else None

    async def _read(self, seen):
        text = self.notes[seen.arguments["name"]]
        if call := self._call(seen):
            await self._pause("read-back" if call.trace in self._written else "lookup", call, seen)
        return result({"text": text})

    async def _write(self, seen):
        call = self._call(seen)
        self._written.add(call.trace)
        self._history.arrivals.append(arrival := Arrival(call.trace, self._name))
        saved = dict(self.notes) if ISOLATION[self._name] == "serial" else {}
        saved[seen.arguments["name"]] = seen.arguments["text"]
        await asyncio.sleep(0.003)
        await self._pause("write", call, seen)
        arrival.replaced = {k: self.notes[k] for k in saved if self.notes[k] != saved[k]}
        arrival.landed = time.time()
        self.notes.update(saved)
        return result({"saved": True})
