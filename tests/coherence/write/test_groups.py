"""Writes that wait together: each has one true outcome, and hears nothing of another's."""

import asyncio
import json

import pytest

from gateway.coherence.write import group
from gateway.ledger.base import Turn
from gateway.operations import actions
from gateway.wire.messages import RpcError
from tests.coherence.write.groups import (
    PACK,
    held,
    locked,
    queued,
    settled,
    together,
    with_lists,
    write,
)
from tests.support.backend import failure, result
from tests.support.gateways import server_filesystem, server_memory
from tests.support.moves import until_free
from tests.support.operator import entity, graph, relation, revert, revisions
from tests.support.processes import eventually

PATIENT = {"lock": 600, "write": 600}
IN_TURN = {"extends": "demo", "isolation": "serial"}
KEY = "Idempotency-Key"


@pytest.fixture(autouse=True)
def no_hurry(monkeypatch):
    monkeypatch.setattr(group, "GROUP_SECONDS", 600)


@pytest.fixture
async def gateway(serve, backend):
    return await serve(with_lists(backend).store(policy=PACK, timeouts=PATIENT, history={}))


def sent(backend):
    return [[n["name"] for n in call.arguments["notes"]] for call in backend.calls("write_notes")]


def outcomes(replies):
    return [reply.outcome for reply in replies]


def assert_private(replies, names):
    for reply, own in zip(replies, names, strict=True):
        assert not [name for name in names if name != own and name.encode() in reply.raw]


def three(gateway, names):
    return map(write, (gateway.alice, gateway.bob, gateway.carol), names)


NAMES = ["of-alice", "of-bob", "of-carol"]


async def test_a_group_is_three_calls_and_each_member_has_its_own_entry(serve, backend, any_ledger):
    store = with_lists(backend).store(policy=PACK, timeouts=PATIENT)
    gateway = await serve(store, ledger=any_ledger)
    meta = {"mine": "secret", "traceparent": f"00-{'1' * 32}-{'2' * 16}-01"}
    replies = await together(
        gateway,
        write(gateway.alice, NAMES[0], _meta=meta),
        write(gateway.bob, NAMES[1]),
        write(gateway.carol, NAMES[2]),
    )
    assert (sent(backend), len(backend.calls("read_notes"))) == ([NAMES], 2)
    assert not [seen for seen in backend.seen if b"secret" in seen.raw or b"1111" in seen.raw]
    assert [reply.data["saved"] for reply in replies] == [
        [{"name": n, "text": "new"}] for n in NAMES
    ]
    assert_private(replies, NAMES)
    entries = [(e["id"], e["principal"], e["outcome"], e["after"]) for e in await gateway.journal()]
    assert entries == [
        (reply.report["entry"], name[3:], "applied", {name: reply.revision})
        for reply, name in zip(replies, NAMES, strict=True)
    ]
    assert await gateway.metric("coherence_group_size_sum") == 3
    assert await gateway.metric("coherence_group_wait_seconds_count") == 1


async def test_a_write_waits_for_an_earlier_one_on_its_item_and_is_not_overtaken(gateway, backend):
    both = [{"name": name, "text": "second"} for name in "ab"]
    replies = await together(
        gateway,
        write(gateway.alice, "a", "first"),
        gateway.bob.call("write_notes", notes=both),
        write(gateway.carol, "b", "third"),
        write(gateway.carol, "c"),
    )
    assert outcomes(replies) == ["applied", "precondition_required", "applied", "applied"]
    assert sent(backend) == [["a", "c"], ["b"]]


async def test_those_who_come_during_the_lookup_join_and_later_ones_do_not(gateway, backend):
    writes, looked, go = [], held(backend, "read_notes"), held(backend, "write_notes")

    async def arrive(name):
        writes.append(asyncio.ensure_future(write(gateway.alice, name)))
        store = gateway.service.runtime.stores["team"]
        await eventually(lambda: len(store.gate.writes) == len(writes))

    for name in "abac":
        await arrive(name)
    looked.set()
    await eventually(lambda: sent(backend))
    await arrive("d")
    go.set()
    assert outcomes(await asyncio.gather(*writes)).count("applied") == 4
    assert sent(backend) == [["a", "b", "c"], ["d"]]


async def test_a_retry_in_the_same_queue_is_replayed(gateway, backend):
    calls = [write(gateway.alice, "a", _headers={KEY: "k"}) for _ in range(2)]
    other = write(gateway.alice, "b", _headers={KEY: "k"})
    first, again, reused = await together(gateway, *calls, other)
    assert (again.report["entry"], again.report["replayed"]) == (first.report["entry"], True)
    assert (reused.outcome, sent(backend)) == ("invalid", [["a"]])


async def test_members_that_are_refused_suspended_or_gone_leave_the_others_to_go(
    serve, backend, any_ledger
):
    store = with_lists(backend).store(policy=PACK, timeouts=PATIENT)
    gateway = await serve(store, ledger=any_ledger)
    backend.notes["taken"] = "old"
    go = held(backend, "read_notes")
    names = ["gone", "taken", "suspended", "broken", "fine", "also"]
    agents = [gateway.bob if name == "suspended" else gateway.alice for name in names]
    gone, *tasks = await queued(gateway, *map(write, agents, names))
    await eventually(lambda: backend.calls("read_notes"))
    gone.cancel()
    await eventually(lambda: gateway.metric("coherence_requests_total", status="cancelled"))
    await actions.suspend(gateway.service.runtime, "operator", "bob", True)
    go.set()
    replies = await asyncio.gather(*tasks)
    told = ["precondition_required", "forbidden", "failed", "applied", "applied"]
    assert (outcomes(replies), sent(backend)) == (told, [["fine", "also"]])
    assert [b"broken" in reply.raw for reply in replies] == [False, False, True, False, False]
    entries = await gateway.journal(store="team")
    assert {e["keys"][0]: e["outcome"] for e in entries} == dict(zip(names[1:], told, strict=True))


async def test_a_caller_that_goes_away_after_begin_cancels_nothing(gateway, backend):
    go = held(backend, "write_notes")
    first, *others = await queued(gateway, *three(gateway, NAMES))
    await eventually(lambda: sent(backend))
    first.cancel()
    await eventually(lambda: gateway.metric("coherence_requests_total", status="cancelled"))
    go.set()
    assert outcomes(await asyncio.gather(*others)) == ["applied"] * 2
    assert await settled(gateway, 3) == dict.fromkeys(NAMES, "applied")


async def test_after_one_bad_member_each_is_sent_alone(gateway, backend):
    names = ["of-alice", "bad-of-bob", "of-carol"]
    replies = await together(gateway, *three(gateway, names))
    assert outcomes(replies) == ["applied", "failed", "applied"]
    assert sent(backend) == [names, *([name] for name in names)]
    assert "cannot write bad-of-bob" in replies[1].text
    assert_private(replies, names)


@pytest.mark.parametrize("error", [failure("at of-bob"), RpcError(-32603, "at of-bob")])
async def test_a_combined_call_that_half_lands_is_not_sent_again(gateway, backend, error):
    def half(_):
        backend.notes.update({"of-alice": "new", "of-bob": "ne"})
        return error

    backend.once("write_notes", half)
    replies = await together(gateway, *three(gateway, NAMES))
    assert (outcomes(replies), sent(backend)) == (["applied", "failed", "failed"], [NAMES])
    assert [len(reply.report["items"]) for reply in replies] == [1, 1, 0]
    assert_private(replies, NAMES)
    assert [*(await settled(gateway, 3)).values()] == outcomes(replies)


async def test_a_refused_combined_call_that_cannot_be_read_back_is_unknown(gateway, backend):
    def half(_):
        backend.notes["of-alice"] = "new"
        backend.always["read_notes"] = lambda _: failure("no such volume")
        return failure("at of-bob")

    backend.once("write_notes", half)
    replies = await together(gateway, *three(gateway, NAMES))
    assert (outcomes(replies), sent(backend)) == (["unknown"] * 3, [NAMES])
    assert_private(replies, NAMES)


async def test_a_reply_that_cannot_be_split_is_shown_to_nobody(gateway, backend, caplog):
    def chatty(seen):
        backend.always["write_notes"](seen)
        del backend.notes["of-bob"]
        return result({"saved": seen.arguments["notes"], "summary": " ".join(NAMES)})

    backend.once("write_notes", chatty)
    replies = await together(gateway, *three(gateway, NAMES))
    assert outcomes(replies) == ["applied", "not_applied", "applied"]
    assert_private(replies, NAMES)
    assert "is not as its `combine` says" in caplog.text
    await together(gateway, *three(gateway, "abc"))
    assert sent(backend) == [NAMES, ["a"], ["b"], ["c"]]


async def test_doubt_covers_all_that_were_sent_and_the_rest_are_let_go(serve, backend, any_ledger):
    backend.notes.update({name: name for name in "abc"})
    timeouts = {"write": 600, "settle": 0, "lock": 600}
    store = backend.store(policy=IN_TURN, timeouts=timeouts)
    gateway = await serve(store, ledger=any_ledger)
    backend.once("write_note", lambda _: None, lambda _: RpcError(-32001, "Request timed out"))
    seen = {name: (await gateway.bob.call("read_note", name=name)).revision for name in "abc"}
    calls = [gateway.alice.call("write_note", name=n, text="x", if_match=seen[n]) for n in "abc"]
    replies = await together(gateway, *calls)
    assert outcomes(replies) == ["unknown", "unknown", "unavailable"]
    assert await settled(gateway, 1) == {"c": "unavailable"}
    assert (await gateway.bob.call("write_note", name="d", text="x")).outcome == "busy"
    assert len(backend.calls("write_note")) == 2
    assert await gateway.metric("coherence_writes_in_doubt") == 2


async def test_a_combined_call_that_is_answered_late_ends_unknown_for_each(serve, backend):
    timeouts = {"write": 1, "settle": 600, "lock": 600}
    gateway = await serve(with_lists(backend).store(policy=PACK, timeouts=timeouts))
    go = held(backend, "write_notes")
    assert outcomes(await together(gateway, *three(gateway, NAMES))) == ["unknown"] * 3
    go.set()
    assert await settled(gateway, 3) == dict.fromkeys(NAMES, "unknown")
    assert all(entry["after"][entry["keys"][0]] for entry in await gateway.journal())
    assert sent(backend) == [NAMES]


async def test_a_group_whose_gateway_was_killed_is_closed_by_one_lookup(spawn, backend, any_ledger):
    timeouts = {"write": 2, "settle": 0, "lock": 600}
    store = with_lists(backend).store(policy=PACK, timeouts=timeouts, history={})
    gateway = await spawn(store, ledger=any_ledger)
    go = held(backend, "read_notes")

    def kill_if_combined(seen):
        if len(seen.arguments["notes"]) > 1:
            gateway.process.kill()
        return backend.always["write_notes"](seen)

    backend.once("write_notes", *[kill_if_combined] * 9)
    names = [f"n{n}" for n in range(9)]
    tasks = [asyncio.ensure_future(write(gateway.alice, name)) for name in names]
    await eventually(lambda: backend.calls("read_notes"))
    await write(gateway.bob, "x", unknown_argument=1)  # By its answer the others have arrived.
    go.set()
    await asyncio.gather(*tasks, return_exceptions=True)
    await gateway.exited()
    lookups, killed = len(backend.calls("read_notes")), sent(backend)[-1]
    await gateway.start()

    async def closed():
        found = await gateway.journal(outcome="unknown")
        return len(found) == len(killed) and found

    entries = await eventually(closed)
    assert len(backend.calls("read_notes")) == lookups + 1
    assert sorted(key for entry in entries for key in entry["after"]) == sorted(killed)
    late = await until_free(gateway.bob, "write_notes", notes=[{"name": killed[0], "text": "x"}])
    assert late.outcome == "precondition_required"
    assert await gateway.journal(outcome="drift") == []


def ignoring_case(backend):
    """Its pack does not know."""
    for tool in ("read_note", "write_note"):
        backend.always[tool] = lambda seen: seen.arguments.update(
            name=seen.arguments["name"].lower()
        )
    return backend.store(policy=IN_TURN, timeouts=PATIENT)


async def test_two_keys_of_one_item_cannot_both_be_written(serve, backend):
    gateway = await serve(ignoring_case(backend))
    calls = [gateway.alice.call("write_note", name=name, text=name) for name in ("a", "A", "b")]
    assert outcomes(await together(gateway, *calls)) == ["applied", "unavailable", "applied"]
    assert backend.notes == {"a": "a", "b": "b"}


@pytest.mark.parametrize("outcome", ["unchanged", "failed"])
async def test_a_write_is_not_judged_by_a_later_one_to_its_item(serve, backend, outcome):
    gateway = await serve(ignoring_case(backend))
    backend.notes["a"] = "old"
    if outcome == "failed":
        backend.once("write_note", lambda _: failure("no"))
    calls = []
    for agent, name, text in ((gateway.alice, "a", "old"), (gateway.bob, "A", "new")):
        seen = (await agent.call("read_note", name=name)).revision
        calls.append(agent.call("write_note", name=name, text=text, if_match=seen))
    assert outcomes(await together(gateway, *calls)) == [outcome, "applied"]
    assert [e["before"] == e["after"] for e in await gateway.journal()] == [True, False]
    assert len(backend.calls("read_note")) == 2 + 2 + 1 + 2


@pytest.mark.parametrize("create_first", [True, False])
async def test_a_title_that_another_member_takes_misleads_no_write(serve, backend, create_first):
    """The title "A" finds the note `a` if there is one, and otherwise `old/a`."""

    def by_title(seen):
        if seen.arguments["name"] == "A":
            seen.arguments["name"] = "a" if "a" in backend.notes else "old/a"

    def read(seen):
        by_title(seen)
        return result({"name": (name := seen.arguments["name"]), "text": backend.notes.get(name)})

    backend.always |= {"read_note": read, "write_note": by_title}
    backend.notes["old/a"] = "old"
    lookup = {"tool": "read_note", "arguments": '{"name": key}', "key": "data.name"}
    lookup |= {"absent": "data.text == null", "content": "data.text"}
    upsert = {"kind": "upsert", "keys": "[args.name]"}
    upsert |= {"expect": "after.exists(k, after[k] == args.text)"}
    pack = IN_TURN | {"lookup": lookup, "tools": {"write_note": upsert}}
    gateway = await serve(backend.store(policy=pack, timeouts=PATIENT))
    seen = (await gateway.alice.call("read_note", name="old/a")).revision
    create = gateway.bob.call("write_note", name="a", text="of-bob")
    edit = gateway.alice.call("write_note", name="A", text="edited", if_match=seen)
    replies = await together(gateway, *((create, edit) if create_first else (edit, create)))
    assert outcomes(replies) == ["applied", "unavailable" if create_first else "applied"]
    assert backend.notes == {"a": "of-bob", "old/a": "old" if create_first else "edited"}


@pytest.mark.parametrize("text", ["half \ud83d", 1e-07])
async def test_a_reply_is_split_whatever_a_member_wrote(gateway, text):
    calls = write(gateway.alice, "a", text), write(gateway.bob, "b")
    shares = [json.loads(r.result["content"][0]["text"]) for r in await together(gateway, *calls)]
    assert shares == [{"saved": [{"name": n, "text": t}]} for n, t in (("a", text), ("b", "new"))]


async def test_a_slow_server_gets_smaller_groups(serve, backend, monkeypatch):
    monkeypatch.setattr(group, "GROUP_SECONDS", 0)
    gateway = await serve(backend.store(policy=IN_TURN, timeouts=PATIENT))
    await together(
        gateway, *(gateway.bob.call("write_note", name=n, text=n) for n in "abcdefghijk")
    )
    assert await gateway.metric("coherence_group_size_count") == 4
    assert [*backend.notes] == [*"abcdefghijk"]


async def test_each_write_waits_its_own_time_for_the_lock(serve, backend, any_ledger):
    store = with_lists(backend).store(policy=PACK, timeouts={"lock": 0.2})
    gateway = await serve(store, ledger=any_ledger)
    async with locked(gateway) as queue:
        replies = await asyncio.gather(*[await queue(call) for call in three(gateway, NAMES)])
    assert outcomes(replies) == ["busy"] * 3
    assert await settled(gateway, 3) == dict.fromkeys(NAMES, "busy")
    assert (await write(gateway.alice, "a")).outcome == "applied"


@pytest.mark.parametrize("next_one", ["hangs up", "stays"])
async def test_a_write_that_is_turned_away_and_the_next_one_do_not_disturb_each_other(
    gateway, monkeypatch, next_one
):
    ledger = gateway.service.runtime.stores["team"].ledger
    late, checking, checked = asyncio.Event(), asyncio.Event(), asyncio.Event()
    acquire, view = ledger.acquire, ledger.view

    async def late_once(*_):
        monkeypatch.setattr(ledger, "acquire", acquire)
        await late.wait()
        monkeypatch.setattr(ledger, "view", slow_once)
        return Turn.LATE

    async def slow_once(*given):
        monkeypatch.setattr(ledger, "view", view)
        checking.set()
        await checked.wait()
        return await view(*given)

    async with locked(gateway) as queue:
        monkeypatch.setattr(ledger, "acquire", late_once)
        first = await queue(write(gateway.alice, "a", _headers={KEY: "k"}))
        second = await queue(write(gateway.bob, "b"))
        late.set()
        await checking.wait()
        if next_one == "hangs up":
            second.cancel()
            await eventually(lambda: gateway.metric("coherence_requests_total", status="cancelled"))
    if next_one == "stays":
        assert (await asyncio.wait_for(second, 30)).outcome == "applied"
    checked.set()
    assert (await first).outcome == "busy"


async def test_identical_reads_that_wait_share_a_call_sent_after_the_last(gateway, backend):
    store = gateway.service.runtime.stores["team"]
    store.ledger.mark = lambda *_: None
    go = held(backend, "write_notes")
    writing = asyncio.ensure_future(write(gateway.alice, "a"))
    await eventually(lambda: sent(backend))
    reads = [asyncio.ensure_future(gateway.bob.call("read_notes", names=[n])) for n in "aaab"]
    await eventually(lambda: gateway.service.runtime.in_flight == 5)
    go.set()
    revision = (await writing).revision
    assert [revisions(reply) for reply in await asyncio.gather(*reads)] == [*[revision] * 3, ""]
    assert len(backend.calls("read_notes")) == 2 + 2


async def waiting_reads(gateway, count):
    """The tasks of identical reads that all waited for the lock at once."""
    async with locked(gateway):
        calls = (gateway.bob.call("read_notes", names=["a"]) for _ in range(count))
        reads = [*map(asyncio.ensure_future, calls)]
        await eventually(lambda: gateway.service.runtime.in_flight == count)
    return reads


async def test_reads_whose_shared_call_fails_do_not_wait_for_each_other(serve, backend, any_ledger):
    store = with_lists(backend).store(policy=PACK, timeouts=PATIENT)
    gateway = await serve(store, ledger=any_ledger)
    await write(gateway.alice, "a")
    first, others = held(backend, "read_notes"), [held(backend, "read_notes") for _ in range(3)]
    backend.always["read_notes"] = lambda _: RpcError(-32603, "broken")
    reads = await waiting_reads(gateway, 4)
    await eventually(lambda: len(backend.calls("read_notes")) > 2)
    first.set()
    await eventually(lambda: len(backend.calls("read_notes")) == 2 + 4)
    for go in others:
        go.set()
    await asyncio.gather(*reads, return_exceptions=True)


async def test_a_request_for_input_is_not_shared(gateway, backend):
    await write(gateway.alice, "a")
    backend.once("read_notes", lambda _: {"resultType": "input_required", "requestState": "own"})
    replies = await asyncio.gather(*await waiting_reads(gateway, 2))
    assert sorted(r.result["resultType"] for r in replies) == ["complete", "input_required"]


async def test_on_server_memory_each_member_can_be_reverted_alone(serve, tmp_path):
    gateway = await serve(server_memory(tmp_path, history={}, timeouts=PATIENT))
    alice, bob = gateway.alice, gateway.bob
    people = [entity(name, "old") for name in "abcde"]
    made = await alice.call("create_entities", entities=people)
    seen = {item["key"]: item["revision"] for item in made.report["items"]}

    def replace(agent, name):
        change = {"entityName": name, "old": "old", "new": "new"}
        return agent.call("replace_observation", **change, if_match=seen[name])

    def add(agent, name):
        return agent.call(
            "add_observations", observations=[{"entityName": name, "contents": ["x"]}]
        )

    replies = await together(
        gateway,
        *(replace(alice, "a"), replace(bob, "b"), add(bob, "c"), add(alice, "nobody")),
        alice.call("create_relations", relations=[relation("a", "e")]),
        bob.call("create_entities", entities=[entity("f")]),
        alice.call("delete_entities", entityNames=["e"], if_match=seen["e"]),
        bob.call("create_entities", entities=[entity("g")]),
    )
    assert outcomes(replies) == [*["applied"] * 3, "failed", *["applied"] * 4]
    assert await gateway.metric("coherence_group_size_count") == 1 + 3  # A cascade goes alone.
    added = [{"entityName": "c", "addedObservations": ["x"]}]
    assert replies[2].result["content"][0]["text"] == json.dumps(added, indent=2)
    assert (await gateway.journal(key="e"))[-1]["taken"] == ["a -[knows]-> e"]
    await revert(gateway)
    facts = {name: kept for name, (_, kept) in graph(tmp_path)[0].items()}
    assert facts == {"a": ["new"], "b": ["old"], "c": ["old"], "d": ["old"]}


async def test_on_server_filesystem_a_link_and_its_file_are_one_item(serve, tmp_path):
    root = tmp_path / "files"
    gateway = await serve(server_filesystem(root, timeouts=PATIENT))
    (root / "a").write_text("old")
    (root / "link").symlink_to("a")
    (root / "directory").mkdir()
    seen = (await gateway.alice.call("read_file", path=f"{root}/a")).revision
    calls = [
        gateway.alice.call("write_file", path=f"{root}/{name}", content=name, if_match=revision)
        for name, revision in (("a", seen), ("directory", ""), ("link", seen), ("new", ""))
    ]
    assert outcomes(await together(gateway, *calls)) == ["applied", "failed", "conflict", "applied"]
    assert (root / "a").read_text() == "a"
