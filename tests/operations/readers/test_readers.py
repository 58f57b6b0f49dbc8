"""Who was given what, and when that is not known."""

import asyncio

import pytest

from gateway.cli.look import readers as command
from gateway.ledger.base import LedgerDown
from gateway.operations.readers import gaps
from gateway.operations.readers.exposure import Change, lines
from gateway.stores import reads
from tests.cli.commands import invoke
from tests.operations.review.kit import notices, post
from tests.support.operator import put, revert

KEEPS = {"history": {"reads": "7d"}}


async def of_bob(gateway):
    return await post(gateway, "readers", store="team", principal="bob", since="1h")


def named(found):
    return {each["principal"]: each["certain"] for each in found["readers"]}


async def test_the_readers_are_those_given_a_version_that_held_it(serve, backend, any_ledger):
    gateway = await serve(backend.store(**KEEPS), ledger=any_ledger)
    early, direct, later, loser, lister, clean, other = (
        gateway.agent(f"agent{n}") for n in range(7)
    )
    await put(gateway.alice, "other", "text\n")
    await put(gateway.alice, "plan", "# A\ntrue\n\n# B\n")
    stale = (await early.call("read_note", name="plan")).revision
    await early.call("list_notes")
    await asyncio.sleep(0.002)
    await put(gateway.bob, "plan", "# A\ntrue\npoison\n\n# B\n")
    await direct.call("read_note", name="plan")
    await put(direct, "copy", "poison\n")
    await put(gateway.carol, "plan", "# A\ntrue\npoison\n\n# B\nmore\n")
    await later.call("read_note", name="plan")
    assert (
        await loser.call("write_note", name="plan", text="x", if_match=stale)
    ).outcome == "conflict"
    await lister.call("list_notes")
    await other.call("read_note", name="other")
    await other.call("read_note", name="none")
    assert (await revert(gateway))["restored"] == 1
    await clean.call("read_note", name="plan")

    found = await of_bob(gateway)
    certain = dict.fromkeys(("agent1", "agent2", "agent3", "carol"), True)
    assert named(found) == certain | {"agent4": False} and found["gaps"] == []
    assert [write["keys"] for write in found["readers"][0]["wrote"]] == [["copy"]]
    by_key = await post(gateway, "readers", store="team", key="other")
    assert [name for name, sure in named(by_key).items() if sure] == ["agent6"]

    told = [await notices(each) for each in (direct, direct, lister, early, clean, gateway.bob)]
    assert [len(each) for each in told] == [1, 0, 1, 0, 0, 0]
    assert 'that you read, in "plan"' in told[0][0] and "may have read" in told[2][0]


async def test_callers_that_share_a_principal_are_told_apart(serve, backend):
    gateway = await serve(backend.store(**KEEPS))
    left, right = ({"Coherence-Agent": name} for name in ("left\\x1b", "right"))
    await put(gateway.alice, "plan", "true\n")
    await put(gateway.bob, "plan", "false\n")
    await gateway.carol.call("read_note", name="plan", _headers=left)
    arguments = ("team", "--principal", "bob", "--since", "1h", "-c", gateway.config)
    assert "carol (left" in (await invoke(command, *arguments))[1]
    await revert(gateway)
    assert await notices(gateway.carol, _headers=right) == []
    assert len(await notices(gateway.carol, _headers=left)) == 1


async def test_taking_an_item_back_names_and_tells_the_readers_of_all_that_goes(serve, backend):
    gateway = await serve(backend.store(**KEEPS))
    early, first, second = (gateway.agent(f"agent{n}") for n in range(3))
    good = (await put(gateway.alice, "plan", "true\n")).revision
    for reader, text in ((early, "one\n"), (first, "two\n"), (second, "three\n")):
        await reader.call("read_note", name="plan")
        await put(gateway.bob, "plan", text)
    preview = await revert(gateway, key="plan", revision=good, dryRun=True)
    assert named(preview["readers"]) == {"agent1": True, "agent2": True}
    await revert(gateway, key="plan", revision=good)
    assert [len(await notices(each)) for each in (early, first, second)] == [0, 1, 1]


async def test_space_grows_with_pairs_and_not_with_calls(serve, backend):
    gateway = await serve(backend.store(**KEEPS))
    runtime = gateway.service.runtime
    await put(gateway.alice, "plan", "text")
    for _ in range(5):
        await gateway.bob.call("read_note", name="plan")
        await runtime.commons.reads.flush()
    assert len(await runtime.ledger.reads("team", [reads.slot("plan")])) == 1


async def test_reads_wait_for_the_ledger_and_those_dropped_are_a_gap(serve, backend, monkeypatch):
    gateway = await serve(backend.store(**KEEPS))
    runtime = gateway.service.runtime
    await put(gateway.bob, "plan", "false")
    await runtime.commons.reads.flush()

    async def down(*_):
        raise LedgerDown("is away")

    with monkeypatch.context() as patch:
        patch.setattr(runtime.ledger, "add_reads", down)
        patch.setattr(reads, "_MOST_WAITING", 1)
        for agent in (gateway.alice, gateway.carol):
            assert (await agent.call("read_note", name="plan")).outcome == "read"
            await runtime.commons.reads.flush()
    found = await of_bob(gateway)
    assert named(found) == {"alice": True}
    assert ["dropped" in gap["reason"] for gap in found["gaps"]] == [True]


async def test_a_stop_loses_no_read_and_a_kill_is_a_gap(spawn, backend, monkeypatch):
    monkeypatch.setattr(gaps, "_ALIVE_MS", 0)
    gateway = await spawn(backend.store(**KEEPS))
    arguments = ("team", "--principal", "bob", "--since", "1h", "-c", gateway.config)
    await put(gateway.bob, "plan", "false")
    await gateway.alice.call("read_note", name="plan")
    gateway.process.terminate()
    await gateway.exited()
    printed = (await invoke(command, *arguments))[1]
    assert "alice" in printed and "killed" not in printed
    await gateway.start()
    gateway.process.kill()
    await gateway.exited()
    assert "a gateway was killed" in (await invoke(command, *arguments))[1]


async def test_a_store_that_keeps_no_reads_says_so(serve, backend):
    gateway = await serve(backend.store(history={}))
    told = await post(gateway, "readers", status=400, store="team", key="plan")
    assert "history: {reads: 7d}" in told["error"]


@pytest.mark.parametrize(
    ("before", "after", "version", "shows"),
    [
        ("a\n", "a\nb\n", "b\r\nc\n", True),
        ("a\n", "b\n", "c\n", False),
        ("b\n", "b\nb\n", "b\nc\n", False),
        ("a\nb\n", "a\n", "a\nc\n", True),
        ("a\nb\n", "a\n", "b\n", False),
        ({"n": [1]}, {"n": [1, 2]}, {"n": [2]}, True),
        (None, {"o": ["x"]}, None, False),
    ],
)
def test_a_change_shows_while_its_lines_do(before, after, version, shows):
    assert Change(lines(before), lines(after)).shows_in(lines(version)) is shows


async def test_drift_was_seen_by_nobody_before_the_items_last_write(serve, backend):
    gateway = await serve(backend.store(**KEEPS))
    early, lister, late = (gateway.agent(f"agent{n}") for n in range(3))
    first = (await put(gateway.alice, "plan", "one\n")).revision
    await early.call("read_note", name="plan")
    await early.call("list_notes")
    await asyncio.sleep(0.002)
    await gateway.alice.call("write_note", name="plan", text="one\ntwo\n", if_match=first)
    backend.notes["plan"] = "one\n\n"  # It lacks a line, as did the version that `early` read.
    await lister.call("list_notes")
    await late.call("read_note", name="plan")
    await gateway.bob.call("write_note", name="plan", text="This finds the drift.")
    [drift] = await gateway.journal(outcome="drift")
    preview = await revert(gateway, entry=drift["id"], dryRun=True)
    assert named(preview["readers"]) == {"agent1": False, "agent2": True}


async def test_forget_reaches_the_reads_that_are_not_yet_in_the_ledger(serve, backend, monkeypatch):
    monkeypatch.setattr(reads, "FLUSH_SECONDS", 60)
    gateway = await serve(backend.store(**KEEPS))
    await put(gateway.alice, "plan", "text")
    await gateway.bob.call("read_note", name="plan")
    await post(gateway, "forget", store="team", key="plan")
    assert named(await post(gateway, "readers", store="team", key="plan")) == {}
    assert "spelled" in (await invoke(command, "team", "--key", "plan", "-c", gateway.config))[1]
