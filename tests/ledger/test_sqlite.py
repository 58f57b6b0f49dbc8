"""What only a file can do wrong."""

import resource
import sqlite3
from contextlib import closing, contextmanager

import pytest

from gateway.ledger.base import LedgerUnusable
from tests.ledger.kit import write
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
def disk_full(process, path):
    before = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (path.stat().st_size, before[1]))
    yield
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, before)


async def test_on_a_full_disk_nothing_is_sent_and_no_entry_is_lost(spawn, backend, tmp_path):
    gateway = await spawn(backend.store(), ledger={"retention": {"refusals": 3}})

    async def create(name):
        return (await gateway.alice.call("write_note", name=name, text="text")).outcome

    async def reported():
        return await gateway.metric("coherence_ledger_up") == 0

    async def recovered():
        return not await reported()

    assert [await create("a"), await create("a")] == ["applied", "precondition_required"]
    with disk_full(gateway.process, tmp_path / "ledger.db-wal"):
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
