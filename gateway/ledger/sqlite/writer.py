"""The one thread that writes to the SQLite file."""

import asyncio
import fcntl
import os
import queue
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct

from gateway.ledger.base import LedgerDown, LedgerUnusable
from gateway.ledger.sqlite import database

_T = TypeVar("_T")

_OVERHEAD = 256 * 1024  # more than the pages that a small write changes
_QUIET_SECONDS = 1


class _Job(Struct, frozen=True):
    work: Callable[[sqlite3.Connection], Any]
    done: "asyncio.Future[Any]"
    size: int
    alone: bool = False


class _Failure(Struct, frozen=True):
    cause: str
    at: float
    size: int


class Writer:
    """Runs jobs off the event loop. Those that wait together share one transaction and fsync."""

    def __init__(self, path: Path) -> None:
        with ExitStack() as opened:
            try:
                guard = os.open(f"{path.resolve()}.lock", os.O_RDWR | os.O_CREAT, 0o600)
                opened.callback(os.close, guard)
                fcntl.flock(guard, fcntl.LOCK_EX | fcntl.LOCK_NB)
                os.fchmod(guard, 0o600)
                # Closing any handle on the database drops SQLite's locks, so this one goes last.
                self.file = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
                opened.callback(os.close, self.file)
            except BlockingIOError:
                raise LedgerUnusable(
                    f"another gateway is using the ledger {path}; "
                    "stop it, or use Redis for replicas"
                ) from None
            except OSError as error:
                raise LedgerUnusable(
                    f"cannot create the ledger {path}: {error.strerror}; check ledger.url"
                ) from None
            self._db = database.connect(path, writable=True)
            self._opened = opened.pop_all()
        self._batches: queue.SimpleQueue[list[_Job] | None] = queue.SimpleQueue()
        self._waiting: list[_Job] = []
        self._busy = self._closed = False
        self._failure: _Failure | None = None
        self._thread = threading.Thread(target=self._work, name="ledger", daemon=True)
        self._thread.start()

    def run(self, work: Callable[[sqlite3.Connection], _T], size: int = 0) -> "asyncio.Future[_T]":
        """Jobs run in order, even if nobody waits. Their results come once they are durable.

        `size` is about how many bytes a caller's step adds; a chore has none.
        """
        return self._queue(_Job(work, asyncio.get_running_loop().create_future(), size))

    def alone(self, work: Callable[[sqlite3.Connection], _T]) -> "asyncio.Future[_T]":
        """Run a job between transactions."""
        return self._queue(_Job(work, asyncio.get_running_loop().create_future(), 0, alone=True))

    def idle_connection(self) -> sqlite3.Connection | None:
        """For a read that ends before the caller awaits. Others lose their cache at a commit."""
        return None if self._busy or self._closed else self._db

    def _queue(self, job: _Job) -> "asyncio.Future[Any]":
        if self._closed:
            raise LedgerDown("is closed")
        self._waiting.append(job)
        if not self._busy:
            self._busy = True
            job.done.get_loop().call_soon(self._hand_over)
        return job.done

    async def check(self) -> None:
        """Raises LedgerDown until steps have stopped failing, and the largest would now fit."""
        if not (failure := self._failure):
            return

        def fill(db: sqlite3.Connection) -> None:
            db.execute("INSERT INTO ballast VALUES (zeroblob(?))", (failure.size + _OVERHEAD,))

        if time.monotonic() - failure.at > _QUIET_SECONDS:
            await self.run(fill)
            await self.run(lambda db: db.execute("DELETE FROM ballast").rowcount)
            if self._failure is failure:
                self._failure = None
        if self._failure:
            raise LedgerDown(self._failure.cause)

    def _hand_over(self) -> None:
        self._busy = bool(jobs := self._waiting)
        if jobs:
            end = next((max(at, 1) for at, job in enumerate(jobs) if job.alone), len(jobs))
            self._waiting = jobs[end:]
            self._batches.put(jobs[:end])

    def _work(self) -> None:
        db = self._db
        while batch := self._batches.get():
            results: list[Any] | Exception
            try:
                if not batch[0].alone:
                    db.execute("BEGIN")
                results = [job.work(db) for job in batch]
                db.commit()
            except Exception as error:
                results = error
                if db.in_transaction:
                    db.rollback()
            batch[0].done.get_loop().call_soon_threadsafe(self._deliver, batch, results)
        db.close()

    def _deliver(self, batch: list[_Job], results: list[Any] | Exception) -> None:
        if isinstance(results, Exception):
            cause = f"cannot be used ({results})"
            if size := max(job.size for job in batch):
                size = max(size, self._failure.size if self._failure else 0)
                self._failure = _Failure(cause, time.monotonic(), size)
        for index, job in enumerate(batch):
            if job.done.cancelled():
                continue
            if isinstance(results, Exception):
                job.done.set_exception(LedgerDown(cause))
            else:
                job.done.set_result(results[index])
        # After those just woken have asked for more.
        asyncio.get_running_loop().call_soon(self._hand_over)

    async def close(self) -> None:
        self._closed = True
        while self._busy:
            await asyncio.sleep(0.01)
        self._batches.put(None)
        await asyncio.to_thread(self._thread.join)
        self._opened.close()
