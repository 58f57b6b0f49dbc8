"""What only a file can do wrong."""

import os
import random
import resource
import shutil
import sqlite3
from contextlib import closing, contextmanager

import pytest

from gateway.ledger.base import LedgerDown, LedgerUnusable
from gateway.ledger.rows import Notes
from gateway.ledger.sqlite import writer
from tests.ledger import kit
from tests.ledger.kit import begin, begun, finish, held, ids, intent, refusal, version, write
from tests.support.gateways import write_config
from tests.support.processes import cli, eventually


async def test_a_second_gateway_is_refused_until_the_first_has_gone(
    spawn, backend, connect, tmp_path
):
    first = await spawn(backend.store())
    await first.alice.call("write_note", name="n", text="first")
    (tmp_path / "link.db").symlink_to(tmp_path / "ledger.db")
    config = write_config(
        tmp_path / "second.yaml", {"team": backend.store()}, ledger={"url": "sqlite:///link.db"}
    )
    second = await cli("serve", "-c", config)
    assert second.returncode == 1 and "another gateway is using the ledger" in second.stderr

    first.process.kill()
    await first.exited()
    await first.start()
    assert await first.outcomes() == ["applied"]


def text(path):
    path.write_text("not a database\n" * 100)


def foreign(path):
    path.unlink()
    with closing(sqlite3.connect(path)) as db:
        db.execute("CREATE TABLE journal (day, words)")


async def test_a_sqlite_that_is_too_old_is_refused_at_the_start(connect, tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 26, 0))
    with pytest.raises(LedgerUnusable, match=r"needs 3\.34 or later"):
        await connect(f"sqlite:///{tmp_path}/ledger.db")


def truncated(path):
    path.write_bytes(path.read_bytes()[:10_000])


def overwritten(path):
    path.write_bytes(path.read_bytes()[:-4096] + b"\xff" * 4096)


@pytest.mark.parametrize("spoil", [text, foreign, truncated, overwritten])
async def test_a_foreign_or_damaged_file_is_refused_untouched(connect, tmp_path, spoil):
    path = tmp_path / "ledger.db"
    ledger = await connect(f"sqlite:///{path}")
    for number in range(100):
        await write(ledger, str(number))
    await ledger.close()
    spoil(path)
    before = path.read_bytes()
    with pytest.raises(LedgerUnusable, match=r"check ledger\.url") as caught:
        await connect(f"sqlite:///{path}")
    assert str(path) in str(caught.value)
    assert path.read_bytes() == before


@pytest.mark.parametrize("name", ["missing/ledger.db", "."])
async def test_a_path_that_cannot_be_a_file_is_refused(connect, tmp_path, name):
    (tmp_path / "inner").mkdir()
    with pytest.raises(LedgerUnusable, match=r"check ledger\.url"):
        await connect(f"sqlite:///{tmp_path}/inner/{name}")


@contextmanager
def disk_full(pid, path, room=0):
    before = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (path.stat().st_size + room, before[1]))
    try:
        yield
    finally:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, before)


async def test_on_a_full_disk_nothing_is_sent_and_no_entry_is_lost(spawn, backend, tmp_path):
    gateway = await spawn(backend.store(), ledger={"retention": {"refusals": 3}})

    async def create(name):
        return (await gateway.alice.call("write_note", name=name, text="text")).outcome

    async def reported():
        return await gateway.metric("coherence_ledger_up") == 0

    async def recovered():
        return not await reported()

    assert [await create("a"), await create("a")] == ["applied", "precondition_required"]
    with disk_full(gateway.process.pid, tmp_path / "ledger.db-wal"):
        for _ in range(5):
            assert [await create("a"), await create("b")] == [
                "precondition_required",
                "unavailable",
            ]
        await eventually(reported)
        assert (await gateway.alice.call("read_note", name="a")).outcome == "read"
    await eventually(recovered)
    assert [await create("a"), await create("b")] == ["precondition_required", "applied"]
    assert await gateway.outcomes() == ["applied", *["precondition_required"] * 2, "applied"]
    assert len(backend.calls("write_note")) == 2


async def test_a_disk_too_full_for_an_outcome_is_reported_though_small_steps_fit(
    connect, tmp_path, monkeypatch
):
    monkeypatch.setattr(writer, "_QUIET_SECONDS", 0)
    ledger = await connect(f"sqlite:///{tmp_path}/ledger.db")
    large = [version("a", random.Random(1).randbytes(2**20).hex())]
    lock, other = await begun(ledger, mode="keys", keys="a"), await held(ledger, "keys", "b")
    with disk_full(os.getpid(), tmp_path / "ledger.db-wal", 2**19):
        with pytest.raises(LedgerDown):
            await finish(ledger, lock, kit.closing(lock, versions=large))
        with pytest.raises(LedgerDown):
            await begin(ledger, other, intent(other), 30, versions=large)
        for _ in range(3):
            assert await ledger.append("team", refusal())
            with pytest.raises(LedgerDown, match="disk"):
                await ledger.status("team", 1)
    ledger.release(other)
    assert (await ledger.status("team", 1))[1:3] == (0, 0)
    assert (await ledger.view("team", [], in_flight=True)).in_flight == [intent(lock)]
    assert await finish(ledger, lock, kit.closing(lock, versions=large))
    assert (await ids(ledger))[-1] == lock.id


async def test_notes_are_in_the_files_at_once_and_damaged_ones_are_dropped(connect, tmp_path):
    async def noted(name, damage=b""):
        """In a copy of the files as a kill would leave them."""
        copy = shutil.copytree(tmp_path / "live", tmp_path / name)
        with (copy / "ledger.db-notes").open("r+b") as file:
            file.write(damage)
        if damage:
            (copy / "ledger.db-notes-wal").unlink()
        opened = await connect(f"sqlite:///{copy}/ledger.db")
        return (await opened.view("team", ["a"], reader="alice")).notes

    (tmp_path / "live").mkdir()
    ledger = await connect(f"sqlite:///{tmp_path}/live/ledger.db")
    await ledger.remember("team", Notes("alice", {"a": "1"}))
    size = (tmp_path / "live/ledger.db-notes-wal").stat().st_size
    await ledger.remember("team", Notes("alice", {"a": "1"}))
    assert (tmp_path / "live/ledger.db-notes-wal").stat().st_size == size
    assert await noted("killed") == {"a": "1"}
    assert await noted("damaged", b"\xff" * 4096) == {}
