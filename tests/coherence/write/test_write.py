"""The guarded write, on a backend that misbehaves on demand."""

import asyncio

import pytest
from aiohttp import web

from gateway.wire.messages import RpcError
from tests.support.backend import failure, result
from tests.support.moves import until_free
from tests.support.processes import eventually


@pytest.fixture
async def gateway(serve, backend, any_ledger):
    backend.notes["a"] = "old"
    timeouts = {"write": 1, "settle": 2, "lock": 10}
    return await serve(backend.store(timeouts=timeouts), ledger=any_ledger)


async def read(agent, name="a"):
    return (await agent.call("read_note", name=name)).revision


def held(backend, tool="write_note"):
    """Holds the tool's next call until the event is set."""
    go = asyncio.Event()

    async def wait(_):
        await go.wait()

    backend.once(tool, wait)
    return go


async def test_a_write_is_on_record_with_its_revisions_and_without_its_content(gateway, backend):
    before = await read(gateway.alice)
    write = await gateway.alice.call("write_note", name="a", text="secret", if_match=before)
    assert write.data == {"saved": True, "coherence": write.report}
    assert write.revision == await read(gateway.bob)
    assert [each.arguments for each in backend.calls("write_note")] == [
        {"name": "a", "text": "secret"}
    ]
    (entry,) = await gateway.journal()
    assert entry.pop("sent") <= entry.pop("time")
    assert entry == {
        "id": write.report["entry"],
        "store": "team",
        "principal": "alice",
        "tool": "write_note",
        "outcome": "applied",
        "keys": ["a"],
        "before": {"a": before},
        "after": {"a": write.revision},
    }


async def test_writing_what_is_there_is_unchanged(gateway):
    revision = await read(gateway.alice)
    write = await gateway.alice.call("write_note", name="a", text="old", if_match=revision)
    assert (write.outcome, write.revision) == ("unchanged", revision)
    assert not write.result.get("isError")


async def test_a_missing_or_foreign_revision_gets_no_revision_back(gateway, backend):
    backend.notes["b"] = "other"
    foreign = await read(gateway.alice, "b")
    for name, given in [("a", None), ("a", ""), ("a", foreign), ("a", "*"), ("new", foreign)]:
        write = await gateway.alice.call("write_note", name=name, text="x", if_match=given)
        assert (write.outcome, write.report["items"]) == ("precondition_required", [{"key": name}])
    assert not backend.calls("write_note")


async def test_a_revision_of_an_item_that_is_gone_names_who_deleted_it(gateway, backend):
    revision = await read(gateway.bob)
    deleted = await gateway.alice.call("delete_note", name="a", if_match=revision)
    assert (deleted.outcome, deleted.report["items"]) == ("applied", [{"key": "a"}])
    late = await gateway.bob.call("write_note", name="a", text="x", if_match=revision)
    assert late.report["reason"] == "deleted"
    assert 'deleted by "alice"' in late.text
    assert backend.notes == {}


async def test_a_dropped_write_is_not_applied(gateway, backend):
    backend.once("write_note", lambda _: result({"saved": True}))
    write = await gateway.alice.call("write_note", name="new", text="x")
    assert (write.outcome, write.result["isError"]) == ("not_applied", True)
    assert "structuredContent" not in write.result
    assert await gateway.outcomes() == ["not_applied"]


@pytest.mark.parametrize("refusal", [failure("disk full"), RpcError(-32603, "disk full")])
async def test_a_refusal_by_the_backend_keeps_its_message_and_is_read_back(
    gateway, backend, refusal
):
    def half_done(seen):
        backend.notes["new"] = "half"
        return refusal

    backend.once("write_note", half_done)
    write = await gateway.alice.call("write_note", name="new", text="whole")
    assert (write.outcome, write.report["items"]) == ("failed", [{"key": "new"}])
    assert "disk full" in write.text
    await gateway.bob.call("delete_note", name="new", if_match=await read(gateway.bob, "new"))
    assert await gateway.outcomes() == ["failed", "applied"]


async def test_a_write_that_cannot_be_read_back_is_unverified_and_raises_no_drift(gateway, backend):
    revision = (await gateway.alice.call("write_note", name="new", text="1")).revision
    backend.once("read_note", lambda _: None, lambda _: web.Response(status=500))
    write = await gateway.alice.call("write_note", name="new", text="2", if_match=revision)
    assert (write.outcome, write.report["items"]) == ("unverified", [{"key": "new"}])
    await gateway.bob.call("delete_note", name="new", if_match=await read(gateway.bob, "new"))
    assert await gateway.outcomes() == ["applied", "unverified", "applied"]


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        (failure("no such volume"), "failed"),
        (RpcError(-32603, "no such volume"), "failed"),
        (result({"unexpected": 1}), "failed"),
        ({"resultType": "input_required", "requestState": "x"}, "failed"),
        (503, "unavailable"),
    ],
)
async def test_no_write_is_sent_on_a_lookup_that_proves_nothing(gateway, backend, answer, outcome):
    backend.once("read_note", lambda _: web.Response(status=503) if answer == 503 else answer)
    assert (await gateway.alice.call("write_note", name="new", text="x")).outcome == outcome
    assert not backend.calls("write_note")


async def test_a_late_write_is_sent_once_and_cannot_overwrite_a_rival(gateway, backend):
    revision, go = await read(gateway.alice), held(backend)
    late = await gateway.alice.call("write_note", name="a", text="late", if_match=revision)
    assert late.outcome == "unknown"
    rival = {"name": "a", "text": "b", "if_match": revision}
    assert "may still land" in (await gateway.bob.call("write_note", **rival)).text
    assert await gateway.metric("coherence_writes_in_doubt") == 1
    assert await read(gateway.carol) == revision
    go.set()

    lost = await until_free(gateway.bob, "write_note", **rival)
    assert (lost.outcome, lost.report["items"][0]["lastWriter"]) == ("conflict", "alice")
    assert (backend.notes["a"], len(backend.calls("write_note"))) == ("late", 1)
    (first,) = await gateway.journal(principal="alice")
    assert (first["id"], first["outcome"]) == (late.report["entry"], "unknown")
    assert first["after"] == {"a": await read(gateway.carol)}
    assert await gateway.metric("coherence_writes_total", outcome="unknown") == 1


async def test_a_write_that_may_yet_land_keeps_its_lock_until_settle_is_over(gateway, backend):
    def misbehave(seen):
        fault = seen.arguments["name"]
        asyncio.get_running_loop().call_later(0.5, backend.notes.update, {fault: "late"})
        if fault == "hang up":
            seen.http.transport.abort()
        if fault == "task":
            return {"resultType": "task", "taskId": "1"}
        return web.Response(status=200 if fault == "garbage" else 502, text="<html>")

    async def race(name):
        backend.notes[name] = "old"
        based = {"name": name, "if_match": await read(gateway.alice, name)}
        first = await gateway.alice.call("write_note", text="late", **based)
        second = await until_free(gateway.bob, "write_note", text="rival", **based)
        assert (first.outcome, second.outcome) == ("unknown", "conflict"), name
        assert backend.notes[name] == "late"
        assert [o for o in await gateway.outcomes(key=name) if o != "busy"] == [
            "unknown",
            "conflict",
        ]

    backend.always["write_note"] = misbehave
    await asyncio.gather(*map(race, ["hang up", "502", "garbage", "task"]))


async def test_a_dead_backend_is_unavailable_and_is_used_again_when_it_is_back(gateway, backend):
    revision = await read(gateway.alice)
    await backend.stop()
    for _ in range(2):
        write = await gateway.alice.call("write_note", name="a", text="x", if_match=revision)
        assert write.outcome == "unavailable"
    assert (await gateway.alice.call("read_note", name="a")).outcome == "unavailable"
    assert await gateway.status("/readyz") == 503
    await backend.start()
    write = await gateway.alice.call("write_note", name="a", text="x", if_match=revision)
    assert (write.outcome, await gateway.status("/readyz")) == ("applied", 200)


async def test_a_client_that_hangs_up_cancels_no_write(gateway, backend):
    go = held(backend)
    write = asyncio.create_task(gateway.alice.call("write_note", name="new", text="x"))
    await eventually(lambda: backend.calls("write_note"))
    write.cancel()
    await eventually(lambda: gateway.metric("coherence_requests_total", status="cancelled"))
    go.set()
    assert await eventually(gateway.outcomes) == ["applied"]


async def test_input_required_ends_the_intent_and_its_retry_starts_again(gateway, backend):
    backend.once("write_note", lambda _: {"resultType": "input_required", "requestState": "s"})
    revision = await read(gateway.alice)
    params = {"name": "write_note", "arguments": {"name": "a", "text": "x", "if_match": revision}}
    state = (await gateway.alice.request("tools/call", params)).result["requestState"]
    assert (await gateway.bob.call("write_note", name="a", text="b", if_match=revision)).revision
    retry = await gateway.alice.request("tools/call", params | {"requestState": state})
    assert retry.outcome == "conflict"
    assert await gateway.outcomes() == ["input_required", "applied", "conflict"]


async def test_a_write_that_waits_too_long_for_its_lock_is_busy(serve, backend, any_ledger):
    gateway = await serve(backend.store(timeouts={"lock": "200ms"}), ledger=any_ledger)
    go = held(backend)
    first = asyncio.create_task(gateway.alice.call("write_note", name="a", text="1"))
    await eventually(lambda: backend.calls("write_note"))
    assert (await gateway.bob.call("write_note", name="a", text="2")).outcome == "busy"
    go.set()
    assert (await first).outcome == "applied"


@pytest.mark.parametrize(
    ("isolation", "read_runs", "other_key_runs"),
    [("serial", False, False), ("store", True, False), ("key", True, True)],
)
async def test_isolation_says_what_runs_beside_a_write(
    serve, backend, any_ledger, isolation, read_runs, other_key_runs
):
    pack = {"extends": "demo", "isolation": isolation}
    gateway = await serve(backend.store(policy=pack), ledger=any_ledger)
    go = held(backend)
    first = asyncio.create_task(gateway.alice.call("write_note", name="a", text="1"))
    await eventually(lambda: backend.calls("write_note"))
    others = [
        asyncio.create_task(gateway.bob.call("list_notes")),
        asyncio.create_task(gateway.bob.call("write_note", name="b", text="2")),
    ]
    expected = [read_runs, other_key_runs]
    await asyncio.gather(*(task for task, runs in zip(others, expected, strict=True) if runs))
    await asyncio.sleep(0.2)
    assert [task.done() for task in others] == expected
    go.set()
    assert [each.outcome for each in await asyncio.gather(first, *others)] == [
        "applied",
        "read",
        "applied",
    ]


async def test_under_serial_a_read_does_not_wait_for_a_write_in_doubt(serve, backend, any_ledger):
    pack, timeouts = (
        {"extends": "demo", "isolation": "serial"},
        {"write": 0.3, "settle": 600, "lock": 600},
    )
    gateway = await serve(backend.store(policy=pack, timeouts=timeouts), ledger=any_ledger)
    held(backend)
    assert (await gateway.alice.call("write_note", name="a", text="1")).outcome == "unknown"
    assert (await gateway.bob.call("list_notes")).outcome == "read"


async def test_nothing_is_sent_once_the_time_for_it_has_passed_since_begin(gateway, backend):
    ledger = gateway.service.runtime.ledger
    begin = ledger.begin

    async def stall(*arguments):
        state = await begin(*arguments)
        await asyncio.sleep(1.05)
        return state

    ledger.begin = stall
    assert (await gateway.alice.call("write_note", name="new", text="x")).outcome == "unavailable"
    assert not backend.calls("write_note")
    assert await gateway.outcomes() == ["unavailable"]


async def test_content_and_its_revision_go_only_to_a_reader_and_only_when_small(serve, backend):
    access = [{"who": ["*"], "may": ["add", "correct"]}, {"who": ["alice"], "may": ["read"]}]
    gateway = await serve(backend.store(access=access))
    for name, text, loser, shown in [
        ("small", "secret", gateway.bob, {"key"}),
        ("large", "x" * 9000, gateway.alice, {"key", "lastWriter", "lastWriteAt"}),
    ]:
        old = (await gateway.carol.call("write_note", name=name, text="1")).revision
        await gateway.carol.call("write_note", name=name, text=text, if_match=old)
        lost = await loser.call("write_note", name=name, text="2", if_match=old)
        assert lost.report["items"][0].keys() == shown
        assert text not in lost.text
    assert "Read it again" in lost.text


@pytest.mark.parametrize("setting", ["refuse", "count"])
async def test_a_blind_retry_is_noticed_on_any_replica(serve, backend, redis_server, setting):
    store, ledger = backend.store(blind_retry=setting), {"url": redis_server.url}
    one, two = await serve(store, ledger=ledger), await serve(store, ledger=ledger)
    old = (await one.alice.call("write_note", name="a", text="1")).revision
    await one.alice.call("write_note", name="a", text="2", if_match=old)
    given = (await one.bob.call("write_note", name="a", text="mine", if_match=old)).revision

    blind = await two.bob.call("write_note", name="a", text="mine", if_match=given)
    assert await two.metric("coherence_blind_retries_total") == 1
    if setting == "count":
        assert blind.outcome == "applied"
    else:
        assert (blind.report["reason"], backend.notes["a"]) == ("blind_retry", "2")
        again = await two.bob.call("write_note", name="a", text="mine", if_match=blind.revision)
        assert again.report["reason"] == "blind_retry"


@pytest.mark.parametrize("reads_again", [False, True])
async def test_new_arguments_or_a_new_read_are_no_blind_retry(gateway, reads_again):
    old = await read(gateway.bob)
    await gateway.alice.call("write_note", name="a", text="2", if_match=old)
    given = (await gateway.bob.call("write_note", name="a", text="mine", if_match=old)).revision
    text, revision = ("mine", await read(gateway.bob)) if reads_again else ("2 and mine", given)
    retry = await gateway.bob.call("write_note", name="a", text=text, if_match=revision)
    assert retry.outcome == "applied"


async def test_under_serial_a_read_does_not_wait_for_a_slow_write(serve, backend, any_ledger):
    pack, timeouts = {"extends": "demo", "isolation": "serial"}, {"write": 600, "lock": 600}
    gateway = await serve(backend.store(policy=pack, timeouts=timeouts), ledger=any_ledger)
    go = held(backend)
    slow = asyncio.create_task(gateway.alice.call("write_note", name="a", text="1"))
    await eventually(lambda: backend.calls("write_note"))
    assert (await gateway.bob.call("list_notes")).outcome == "read"
    go.set()
    assert (await slow).outcome == "applied"
