"""What counts as proof that a write is over."""

import os
import signal

import pytest

from gateway.upstream import health
from gateway.upstream.children import Life, state
from gateway.upstream.connection import Outgoing
from gateway.upstream.delivery import Delivery, Fate
from gateway.wire.messages import RpcError, error_result
from tests.support.processes import eventually
from tests.upstream.kit import call, pid_of

GAVE_UP = [
    "Request timed out",
    "MCP error -32001: Request timed out",
    "MCP error -32603: MCP error -32000: Connection closed",
    "Error: MCP error -32001: Maximum total timeout exceeded",
    "mcp-remote: fetch failed",
    "Error calling tool 'write': Request 'tools/call' timed out",
    "Error calling tool 'write': SSE stream ended without a response",
    "Error executing tool write: Timed out while waiting for response to X. Waited 1.0 seconds.",
    "Upstream request timed out, please retry",
]
OWN_ERRORS = [
    "Internal error",
    "Entity with name Request timed out not found",
    "Error: ENOENT: no such file or directory, open 'MCP error -32001: Request timed out'",
    "Connection closed is not a note",
]


@pytest.mark.parametrize("code", [-32000, -32001, 408])
def test_the_sdks_codes_for_giving_up_prove_nothing(code):
    assert Delivery.of(RpcError(code, "anything")).fate is Fate.IN_DOUBT


def test_a_tool_that_has_raised_is_over():
    assert Delivery.of(RpcError(-32000, "Internal tool error")).fate is Fate.ANSWERED


@pytest.mark.parametrize("text", GAVE_UP + OWN_ERRORS)
def test_a_wrapped_timeout_proves_nothing_and_an_error_that_quotes_one_is_an_answer(text):
    fates = {Delivery.of(each).fate for each in (RpcError(-32603, text), error_result(text))}
    assert fates == {Fate.IN_DOUBT if text in GAVE_UP else Fate.ANSWERED}


@pytest.mark.parametrize("result", [{"resultType": "task"}, {"resultType": "complete", "task": {}}])
def test_a_background_task_is_no_answer(result):
    assert Delivery.of(result).fate is Fate.IN_DOUBT


async def test_a_write_waits_past_lines_that_look_like_its_answer(upstream):
    lines = [
        'handling {"method": "tools/call", "id": $ID}',
        'will send {"result": {}, "jsonrpc": "2.0", "id": $ID}',
        '{"level": "info", "id": $ID, "result": {}}',
        '{"id": $ID, "error": "retrying"}',
        '{"id": $ID, "result": pending}',
        '{"jsonrpc": "2.0", "id": $ID}',
        '{"jsonrpc": "2.0", "id": $ID, "result": {"cut',
    ]
    delivery = await upstream().deliver(call("echo", first=lines, text="real", seconds=0.1), 20)
    assert delivery.result["structuredContent"] == {"text": "real"}


@pytest.mark.parametrize(
    ("line", "fate"),
    [
        ('{"result":{"a":NaN},"jsonrpc":"2.0","id":$ID}', Fate.ENDED),
        ('{"jsonrpc":"2.0","id":$ID,"result":null}', Fate.ENDED),
        ('{"jsonrpc":"2.0","id":$ID,"error":{"code":null,"message":"ENOENT"}}', Fate.ENDED),
        ('{"jsonrpc":"2.0","id":$ID,"error":{"message":"Request timed out"}}', Fate.IN_DOUBT),
    ],
)
async def test_the_servers_own_answer_ends_a_write_even_if_it_is_unusable(upstream, line, fate):
    assert (await upstream().deliver(call("echo", first=[line], seconds=25), 20)).fate is fate


async def test_an_answer_over_the_limit_ends_the_write_and_says_that_it_will_last(upstream):
    delivery = await upstream().deliver(call("echo", text="x", times=2**21), 20)
    assert (delivery.fate, delivery.lasting) == (Fate.ENDED, True)


@pytest.mark.parametrize(("contained", "fate"), [(True, Fate.ENDED), (False, Fate.IN_DOUBT)])
async def test_an_exit_is_proof_only_for_a_contained_store(upstream, contained, fate):
    store = upstream(contained=contained)
    await store.call(call("fork"), 20)
    child = store.child
    assert (await store.deliver(call("exit"), 20)).fate is fate
    assert state(child) is Life.GONE


async def test_a_write_for_one_child_never_goes_to_the_next(upstream):
    store = upstream()
    await store.connection(20)
    request = Outgoing("tools/call", call("about").params, child=store.child)
    assert (await store.deliver(request, 20)).fate is Fate.ANSWERED
    await store.stop_child(request.child)
    await eventually(lambda: store.child)
    assert (await store.deliver(request, 20)).fate is Fate.NOT_SENT


async def test_a_frozen_child_is_replaced_but_not_before_its_write_has_had_its_time(
    upstream, monkeypatch
):
    monkeypatch.setattr(health, "CHECK_SECONDS", 0.05)
    monkeypatch.setattr(health, "FROZEN_SECONDS", 0.1)
    store = upstream(contained=True)
    await store.connection(20)
    child = store.child
    os.kill(pid_of(child), signal.SIGSTOP)
    delivery = await store.deliver(call("echo"), 2.5)
    assert delivery.fate is Fate.IN_DOUBT and "did not answer" in delivery.problem
    await eventually(lambda: store.child not in (None, child))
    assert state(child) is Life.GONE
