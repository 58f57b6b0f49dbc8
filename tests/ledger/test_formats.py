"""A ledger written in any released format still opens, with nothing lost."""

import sqlite3
from contextlib import closing

import pytest

from gateway.config.load import load
from gateway.ledger.base import FORMAT
from gateway.ledger.opening import open_journal
from tests.ledger.formats.record import AROUND, CENTURY, HISTORY, HOLD, KEYED, NOTICES, PACK, READ
from tests.ledger.kit import SAMPLES, kept, load_redis, stored
from tests.support.processes import eventually


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
async def test_a_stored_ledger_opens_whole(serve, backend, any_ledger, tmp_path, request, version):
    if any_ledger:
        client = request.getfixturevalue("shared_redis").client
        load_redis(client, version)
        client.hset("coherence:{team}:meta", "hold", 1)  # shortens the pause on a new server
    else:
        with closing(sqlite3.connect(tmp_path / "ledger.db")) as db:
            db.executescript((SAMPLES / f"{version}.sqlite.sql").read_text())
    backend.notes.update(plan="second", open="x")
    store = backend.store(policy=PACK, history=HISTORY, timeouts={"write": 2, "settle": 0})
    gateway = await serve(store, ledger=(any_ledger or {}) | {"retention": CENTURY})
    journal = stored(f"{version}.{'redis' if any_ledger else 'sqlite'}.journal.jsonl")

    async def closed():
        return await gateway.journal(key="open")

    [orphan] = await eventually(closed)
    assert (orphan["principal"], orphan["outcome"]) == ("carol", "unknown")
    assert orphan["after"]["open"]
    assert await gateway.journal() == [*journal, orphan]

    retry = (await gateway.alice.call("write_note", **KEYED)).report
    assert (retry["outcome"], retry["entry"]) == ("applied", journal[0]["id"])
    assert backend.calls("write_note") == []

    old, current = journal[0]["after"]["plan"], journal[3]["after"]["plan"]
    stale = await gateway.alice.call("write_note", name="plan", text="third", if_match=old)
    # On another Redis server, older records name no writer.
    assert stale.report["items"][0].get("lastWriter") == (None if any_ledger else "bob")
    fresh = await gateway.alice.call("write_note", name="plan", text="third", if_match=current)
    assert fresh.outcome == "applied"

    assert await gateway.journal(principal="bob") == [e for e in journal if e["principal"] == "bob"]
    ledger = open_journal(load(gateway.config).settings.ledger)
    found = await kept(ledger, "plan", "first", AROUND), await ledger.suspended()
    await ledger.close()
    assert found == ((["first", AROUND], {"dave"}) if version > 1 else ([], set()))
    if version > 2:
        ledger = gateway.service.runtime.ledger
        assert await ledger.held(HOLD.id) == HOLD
        assert READ in await ledger.reads("team", [READ.slot])
        assert await ledger.take_notices("team", "frank") == []
        assert sorted(await ledger.take_notices("team", "erin")) == NOTICES
        assert await ledger.last_scan("scanned") == {"items": 1}
        assert await ledger.complete_since("team") == 0
