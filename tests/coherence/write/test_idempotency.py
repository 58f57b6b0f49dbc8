import asyncio

import jsonschema_rs
import pytest
from aiohttp import web

from tests.support.processes import eventually

KEY = "coherence-gateway/idempotencyKey"


def write(agent, text="x", key="k", name="a", **more):
    return agent.call("write_note", name=name, text=text, _headers={"Idempotency-Key": key}, **more)


@pytest.fixture
async def replicas(serve, backend, any_ledger):
    """Two on Redis; on SQLite, the one gateway twice."""
    schema = {"type": "object", "properties": {"saved": {}}, "required": ["saved"]}
    backend.tools[2]["outputSchema"] = schema | {"additionalProperties": False}
    store = backend.store(timeouts={"write": 1, "settle": 1, "lock": "300ms"})
    first = await serve(store, ledger=any_ledger)
    return first, await serve(store, ledger=any_ledger) if any_ledger else first


async def test_a_retry_gets_the_first_outcome_and_is_not_sent(replicas, backend):
    one, two = replicas
    first = await write(one.alice)
    retry = await two.alice.call("write_note", name="a", text="x", _meta={KEY: "k"})
    assert retry.report == first.report | {"replayed": True}
    jsonschema_rs.validate((await one.alice.tools())["write_note"]["outputSchema"], retry.data)
    (sent,) = backend.calls("write_note")
    assert "Idempotency-Key" not in sent.headers
    assert await one.outcomes() == ["applied"]


async def test_tries_at_the_same_time_are_sent_once(replicas, backend):
    tries = await asyncio.gather(*(write(replicas[n % 2].alice) for n in range(6)))
    assert len(backend.calls("write_note")) == 1
    assert "applied" in {each.outcome for each in tries} <= {"applied", "unknown", "busy"}


async def test_the_same_key_with_other_arguments_is_invalid(replicas, backend):
    tries = await asyncio.gather(*(write(replicas[n % 2].alice, name=f"n{n}") for n in range(2)))
    assert sorted(each.outcome for each in tries) == ["applied", "invalid"]
    assert len(backend.notes) == 1


async def test_a_key_belongs_to_its_principal(replicas):
    assert (await write(replicas[0].alice, name="a")).outcome == "applied"
    assert (await write(replicas[1].bob, name="b")).outcome == "applied"


async def test_a_write_that_was_not_made_can_be_tried_again_with_its_key(replicas, backend):
    one, two = replicas
    question = {"resultType": "input_required", "requestState": "s"}
    backend.once("write_note", lambda _: web.Response(status=429), lambda _: question)
    assert (await write(one.alice, if_match="junk")).outcome == "precondition_required"
    assert (await write(one.alice)).outcome == "unavailable"
    assert (await write(two.alice)).result["resultType"] == "input_required"
    assert (await write(one.alice)).outcome == "applied"


async def test_a_write_in_doubt_stays_unknown_and_is_never_sent_again(replicas, backend):
    one, two = replicas
    backend.once("write_note", lambda _: web.Response(status=502))
    first, during = await write(one.alice), await write(two.alice)
    await eventually(one.journal)
    for each in (first, during, await write(two.alice)):
        assert (each.outcome, each.report["entry"]) == ("unknown", first.report["entry"])
    assert len(backend.calls("write_note")) == 1


async def test_a_key_is_free_again_after_its_time(serve, backend, any_ledger):
    ledger = (any_ledger or {}) | {"retention": {"idempotency": "300ms"}}
    gateway = await serve(backend.store(), ledger=ledger)
    await write(gateway.alice, name="a")
    await asyncio.sleep(0.35)
    assert (await write(gateway.alice, name="b")).outcome == "applied"


async def test_a_key_that_cannot_be_honoured_is_refused(serve, backend):
    gateway = await serve(backend.store(policy="none"))
    assert (await write(gateway.alice)).outcome == "invalid"
    assert (await write(gateway.alice, key="k" * 257)).error["code"] == -32602
    assert (await write(gateway.alice, _meta={KEY: "other"})).error["code"] == -32020
    assert not backend.calls("write_note")
