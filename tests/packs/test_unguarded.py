"""A pack passes on the tools that are no part of the memory, and says what it does not cover."""

import pytest

from gateway.cel.expression import Scope
from gateway.packs.pack import Rule
from gateway.packs.uncovered import advice
from tests.support.backend import result

SHELL = {
    "name": "shell",
    "inputSchema": {"type": "object", "properties": {"line": {"type": "string"}}},
    "outputSchema": {"type": "object", "additionalProperties": True},
}
RULE = {"kind": "unguarded", "when": 'args.line != "rm notes"', "otherwise": "Use delete_note."}


async def test_an_unguarded_tool_is_passed_on_as_it_is_under_its_own_right(serve, backend):
    backend.tools.append(SHELL)
    backend.always["shell"] = lambda seen: result({"ran": seen.arguments["line"]})
    access = [
        {"who": ["alice"], "may": ["read", "unguarded"]},
        {"who": ["bob"], "may": ["read", "add", "correct", "admin"]},
    ]
    pack = {"extends": "demo", "tools": {"shell": RULE}}
    limits = {"rate_limits": {"write": "1/h"}}
    gateway = await serve(backend.store(policy=pack, access=access, **limits))
    alice, bob = gateway.alice, gateway.bob
    assert (await alice.tools())["shell"] == SHELL
    assert "shell" not in await bob.tools()

    ran = await alice.call("shell", line="ls")
    assert (ran.data, len(ran.result["content"])) == ({"ran": "ls"}, 1)
    assert await gateway.journal() == []
    assert "lacks the right `unguarded`" in (await bob.call("shell", line="ls")).text
    assert "Use delete_note." in (await alice.call("shell", line="rm notes")).text
    assert (await alice.call("shell", line="ls")).outcome == "rate_limited"
    assert (await alice.call("write_note", name="a", text="1")).outcome == "forbidden"
    assert len(backend.calls("shell")) == 1


async def test_a_refusal_names_the_argument_and_shows_no_expression(serve, backend):
    backend.tools[2]["inputSchema"]["properties"]["ttl"] = {"type": "integer"}
    rule = {"kind": "upsert", "keys": "[args.name]", "when": "!has(args.ttl)"}
    gateway = await serve(backend.store(policy={"extends": "demo", "tools": {"write_note": rule}}))
    refused = await gateway.alice.call("write_note", name="a", text="1", ttl=5)
    assert (refused.outcome, "args" in refused.text) == ("invalid", False)
    assert 'Leave out "ttl":' in refused.text


@pytest.mark.parametrize(
    ("given", "told"),
    [
        ({"a": 1}, 'Leave out "a":'),
        ({"a": 1, "tags": [], "b": 1}, 'Leave out "a" and "b":'),
        ({"rows": [{"id": 1}, {"id": 2, "ttl": 3}], "b": 1}, 'Leave out "b" and "ttl" in "rows":'),
        ({"text": "", "a": 1}, "The gateway cannot guard this use"),
    ],
)
def test_only_the_arguments_that_are_in_the_way_are_named(given, told):
    when = (
        'has(args.key) && args.text != "" && args.all(a, a in ["key", "text", "tags", "rows"]) '
        '&& args.rows.all(r, r.all(f, f == "id"))'
    )
    cases = [Rule.model_validate({"kind": "bulk", "when": when})]
    call = Scope(args={"key": "k", "text": "t", "rows": []} | given, vars={})
    assert advice(cases, call, lambda args: {"text", "rows"} - args.keys()).startswith(told)
