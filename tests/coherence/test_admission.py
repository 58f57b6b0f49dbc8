"""Grants, read-only stores, rate limits and content rules."""

import asyncio
import json

import pytest

from gateway.config.load import load
from gateway.config.settings import Store
from gateway.policy.content import broken_rule
from tests.support.gateways import server_filesystem, server_memory, write_config

BUILT_IN = ["private_key", "cloud_credential", "api_key", "card_number"]
# In pieces, so that no scanner takes this file for a leak.
AWS_KEY = "AKIA" + "EXAMPLE0" * 2
PRIVATE_KEY = "-----BEGIN OPENSSH " + "PRIVATE KEY-----"


async def write(agent, name, text="1", **more):
    return await agent.call("write_note", name=name, text=text, **more)


def broken(value, rules=BUILT_IN):
    store = Store(url="http://127.0.0.1:1", policy="demo", refuse_content=rules)
    rule = broken_rule(store.refuse_content, value)
    return rule and rule.name


async def test_a_grant_with_keys_covers_those_keys_alone(serve, backend):
    access = [{"who": ["alice"], "may": ["add"], "keys": ["notes/*", "a?[b]"]}]
    gateway = await serve(backend.store(access=access))
    allowed = ["notes/a", "notes/a/b\nc", "a?[b]"]
    for name in [*allowed, "Notes/a", "x/notes/a", "x\nnotes/a", "a?[b]\n", "axb", ""]:
        expected = "applied" if name in allowed else "forbidden"
        assert (await write(gateway.alice, name)).outcome == expected, name
    assert list(backend.notes) == allowed


async def test_keys_are_checked_however_the_call_spells_them(serve, tmp_path):
    root = tmp_path / "files"
    (root / "notes").mkdir(parents=True)
    access = [{"who": ["alice"], "may": ["add", "correct"], "keys": ["notes/*"]}]
    gateway = await serve(server_filesystem(root, access=access))
    for path, outcome in [
        (f"{root}/notes/../secret.md", "forbidden"),
        ("notes/../secret.md", "forbidden"),
        (f"{root}//notes/./a.md", "applied"),
    ]:
        assert (await gateway.alice.call("write_file", path=path, content="1")).outcome == outcome
    assert [path.name for path in root.rglob("*.md")] == ["a.md"]


async def test_keys_are_checked_on_the_canonical_key_that_the_lookup_finds(serve, backend):
    lookup = {"key": 'key == "notes/alias" ? "secret" : key', "tool": "read_note"}
    lookup |= {"arguments": '{"name": key}', "absent": "data.text == null", "content": "data.text"}
    pack = {"extends": "demo", "isolation": "store", "lookup": lookup}
    access = [{"who": ["alice"], "may": ["add", "correct"], "keys": ["notes/*"]}]
    backend.notes["notes/alias"] = "1"
    gateway = await serve(backend.store(policy=pack, access=access))
    assert (await write(gateway.alice, "notes/alias", "2")).outcome == "forbidden"
    assert (await write(gateway.alice, "notes/own")).outcome == "applied"


async def test_a_revision_grants_nothing(serve, backend):
    access = [{"who": ["*"], "may": ["read", "add"]}, {"who": ["alice"], "may": ["correct"]}]
    gateway = await serve(backend.store(access=access))
    revision = (await write(gateway.bob, "a")).revision
    assert (await write(gateway.bob, "a", "2", if_match=revision)).outcome == "forbidden"
    assert (await write(gateway.alice, "a", "2", if_match=revision)).outcome == "applied"


@pytest.mark.parametrize("mode", ["enforce", "observe"])
async def test_a_read_only_store_hides_and_refuses_its_writes(serve, backend, mode):
    gateway = await serve(backend.store(read_only=True, mode=mode))
    assert set(await gateway.alice.tools()) == {"read_note", "list_notes"}
    assert (await gateway.alice.call("list_notes")).data["names"] == []
    for reply in (await write(gateway.alice, "a"), await gateway.alice.call("write_note", x=1)):
        assert reply.outcome == "forbidden" and "read-only" in reply.text
    assert not backend.calls("write_note")


async def test_a_read_only_store_without_a_pack_refuses_every_tool(serve, backend):
    gateway = await serve(backend.store(read_only=True, policy="none"))
    assert (await write(gateway.alice, "a")).outcome == "forbidden"
    assert not backend.calls("write_note")


async def test_limits_count_each_principal_each_store_and_reads_and_writes_apart(
    serve, backend, any_ledger
):
    limits = {"read": "1/h", "write": "2/h"}
    stores = {
        "team": backend.store(rate_limits=limits),
        "other": backend.store(rate_limits=limits, prefix="o_", headers={"X-Store": "other"}),
    }
    gateway = await serve(stores, ledger=any_ledger)
    replies = [await write(gateway.alice, name) for name in "abc"]
    assert [reply.outcome for reply in replies] == ["applied", "applied", "rate_limited"]
    assert 1700 < replies[2].report["retryAfter"] <= 1800 and "Try again in 1" in replies[2].text
    assert "c" not in backend.notes
    reads = [(await gateway.alice.call("list_notes")).outcome for _ in range(2)]
    assert reads == ["read", "rate_limited"]
    assert (await write(gateway.bob, "d")).outcome == "applied"
    assert (await gateway.alice.call("o_write_note", name="e", text="1")).outcome == "applied"


async def test_a_caller_that_waits_as_told_gets_through(serve, backend, any_ledger):
    gateway = await serve(backend.store(rate_limits={"read": "2/s"}), ledger=any_ledger)
    replies = await asyncio.gather(*(gateway.alice.call("list_notes") for _ in range(12)))
    waits = [reply.report["retryAfter"] for reply in replies if reply.outcome == "rate_limited"]
    await asyncio.sleep(max(waits))
    assert (await gateway.alice.call("list_notes")).outcome == "read"


async def test_two_replicas_share_one_limit(serve, backend, redis_server):
    store, ledger = backend.store(rate_limits={"write": "5/h"}), {"url": redis_server.url}
    replicas = [await serve(store, ledger=ledger) for _ in range(2)]
    replies = await asyncio.gather(*(write(replicas[n % 2].alice, f"n{n}") for n in range(20)))
    assert sorted(reply.outcome for reply in replies) == ["applied"] * 5 + ["rate_limited"] * 15
    assert len(backend.notes) == 5


async def test_a_raised_limit_takes_effect_at_once(serve, backend):
    gateway = await serve(backend.store(rate_limits={"write": "1/d"}))
    assert [(await write(gateway.alice, n)).outcome for n in "ab"] == ["applied", "rate_limited"]
    write_config(gateway.config, {"team": backend.store(rate_limits={"write": "100/s"})})
    await gateway.service.runtime.apply(load(gateway.config))
    assert (await write(gateway.alice, "b")).outcome == "applied"


async def test_without_the_ledger_limited_reads_go_on_and_writes_do_not(
    serve, backend, redis_server
):
    store = backend.store(rate_limits={"read": "1/h", "write": "9/h"})
    gateway = await serve(store, ledger={"url": redis_server.url})
    redis_server.kill()
    assert [(await gateway.alice.call("list_notes")).outcome for _ in range(2)] == ["read"] * 2
    assert (await write(gateway.alice, "a")).outcome == "unavailable"


@pytest.mark.parametrize("more", [{}, {"mode": "observe"}, {"policy": "none"}], ids=str)
async def test_a_content_refusal_names_the_rule_and_never_the_match(serve, backend, caplog, more):
    caplog.set_level("DEBUG", "gateway")
    gateway = await serve(backend.store(refuse_content=BUILT_IN, **more))
    for arguments in (
        {"name": "a", "text": f"the key is {AWS_KEY}."},
        {"name": AWS_KEY, "text": "1"},
        {"name": "a", "text": "x " * 200_000 + AWS_KEY},
    ):
        reply = await gateway.alice.call("write_note", **arguments)
        assert (reply.outcome, reply.report["reason"]) == ("forbidden", "content")
        assert "`cloud_credential`" in reply.text and AWS_KEY.encode() not in reply.raw
    answered = {"name": "write_note", "arguments": {"name": "a", "text": "1"}}
    answered["inputResponses"] = {"why": {"action": "accept", "content": {"text": AWS_KEY}}}
    assert (await gateway.alice.request("tools/call", answered)).outcome == "forbidden"
    assert AWS_KEY not in json.dumps(await gateway.journal()) + caplog.text
    assert not backend.calls("write_note")
    await write(gateway.alice, "a")
    assert backend.notes == {"a": "1"}


async def test_content_rules_leave_reads_alone(serve, backend):
    gateway = await serve(backend.store(refuse_content=BUILT_IN))
    assert (await gateway.alice.call("read_note", name=AWS_KEY)).outcome == "read"


@pytest.mark.parametrize(
    ("value", "rule"),
    [
        ({"a": [{"b": PRIVATE_KEY}]}, "private_key"),
        ({PRIVATE_KEY: None}, "private_key"),
        ("\ud800" + PRIVATE_KEY, "private_key"),
        ("-----BEGIN PUBLIC KEY-----", None),
        ("ghp_" + "a" * 36, "cloud_credential"),
        ("AIza" + "b" * 35, "cloud_credential"),
        ("4111 1111 1111 1111", "card_number"),
        ("5555-5555-5555-4444", "card_number"),
        ("3782 822463 10005", "card_number"),
        (4111111111111111, "card_number"),
        ("order 4002 4111 1111 1111 1111", "card_number"),
        ("4111 1111 1111 1112", None),
        ("in 2019 2020 2021 2026", None),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_the_built_in_rules(value, rule):
    assert broken(value) == rule


def test_a_pattern_that_would_backtrack_for_ever_is_matched():
    rules = [{"name": "own", "pattern": "^(a+)+$"}]
    assert broken("a" * 1_000_000 + "!", rules) is None
    assert broken("a" * 1_000_000, rules) == "own"


@pytest.mark.parametrize(
    ("rule", "problem"),
    [
        ("passwords", "no such rule"),
        ({"name": "own", "pattern": r"(a)\1"}, "RE2 syntax"),
        ({"name": "own", "pattern": "a*"}, "every write"),
    ],
)
def test_a_rule_that_cannot_work_is_rejected(rule, problem):
    with pytest.raises(ValueError, match=problem):
        broken("", [rule])


async def test_touched_counts_every_item_that_a_call_writes_to(serve, tmp_path):
    gateway = await serve(server_memory(tmp_path, rate_limits={"touched": "5/d"}))
    entities = [{"name": name, "entityType": "t", "observations": []} for name in "abcdef"]
    assert (await gateway.bob.call("create_entities", entities=entities[:5])).outcome == "applied"
    assert (await gateway.bob.call("create_entities", entities=entities[5:])).report["retryAfter"]

    def append(names):
        facts = [{"entityName": name, "contents": [names]} for name in names]
        return gateway.alice.call("add_observations", observations=facts)

    assert "comes to 6" in (await append("abcdef")).text
    outcomes = [(await append(names)).outcome for names in ("abc", "cde", "de")]
    assert outcomes == ["applied", "rate_limited", "applied"]
