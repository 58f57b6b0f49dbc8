"""The pack language, key by key."""

import asyncio

import pytest
from aiohttp import web

from gateway.ledger.rows import slot
from tests.support.backend import failure, result
from tests.support.moves import until_free
from tests.support.processes import eventually

LOOKUP = {
    "tool": "read_note",
    "arguments": '{"name": key}',
    "absent": "data.text == null",
    "content": "data.text",
}
KEYS = "[args.name]"
HOLDS = "args.name in after && after[args.name] == args.text"
COUNTED = {
    "isolation": "key",
    "tools": {
        "read_note": {"kind": "read", "items": 'data.text == null ? [] : [{"key": args.name}]'},
        "write_note": {"kind": "upsert", "keys": KEYS},
        "delete_note": {"kind": "correct", "keys": KEYS, "removes": True},
        "list_notes": {"kind": "bulk"},
    },
}


@pytest.fixture
def guard(serve, backend, any_ledger):
    """Serves the demo's pack with another rule for `write_note`."""

    def start(rule, store=None, **pack):
        policy = {"extends": "demo", **pack, "tools": {"write_note": rule, **pack.get("tools", {})}}
        return serve(backend.store(policy=policy, **store or {}), ledger=any_ledger)

    return start


def assign_ids(backend):
    def add(seen):
        backend.notes[name := f"id{len(backend.notes)}"] = seen.arguments["text"]
        return result({"id": name})

    backend.always["write_note"] = add


async def test_an_append_checks_if_match_when_given_and_earns_a_revision_only_then(guard, backend):
    alice = (await guard({"kind": "append", "keys": KEYS, "expect": HOLDS})).alice
    made = await alice.call("write_note", name="a", text="1")
    proved = await alice.call("write_note", name="a", text="2", if_match=made.revision)
    blind = await alice.call("write_note", name="a", text="3")
    assert (blind.outcome, blind.report["items"]) == ("applied", [{"key": "a"}])
    stale = await alice.call("write_note", name="a", text="4", if_match=proved.revision)
    assert (stale.report["reason"], backend.notes["a"]) == ("stale", "3")


async def test_created_keys_are_read_back(guard, backend):
    gateway = await guard({"kind": "create", "created": "[data.id]"})
    assign_ids(backend)
    made = await gateway.alice.call("write_note", name="", text="x")
    read = await gateway.alice.call("read_note", name="id0")
    assert (made.outcome, made.report["items"]) == ("applied", read.report["items"])
    backend.once("write_note", lambda _: result({"id": "never stored"}), lambda _: result({}))
    assert (await gateway.alice.call("write_note", name="", text="x")).outcome == "not_applied"
    assert (await gateway.alice.call("write_note", name="", text="x")).outcome == "unverified"
    assert (await gateway.journal())[0]["keys"] == ["id0"]


async def test_a_write_with_no_keys_is_unverified_and_no_limited_grant_covers_it(guard):
    access = [{"who": ["alice"], "may": ["add"]}, {"who": ["bob"], "may": ["add"], "keys": ["*"]}]
    gateway = await guard({"kind": "append"}, {"access": access})
    assert (await gateway.alice.call("write_note", name="a", text="x")).outcome == "unverified"
    assert (await gateway.bob.call("write_note", name="a", text="x")).outcome == "forbidden"


async def test_a_second_correction_of_a_superseded_item_names_its_successor(guard, backend):
    gateway = await guard({"kind": "supersede", "keys": KEYS, "created": "[data.id]"})
    backend.notes["old"] = "wrong"
    assign_ids(backend)
    tries = (
        agent.call("write_note", name="old", text="right") for agent in (gateway.alice, gateway.bob)
    )
    won, lost = sorted(await asyncio.gather(*tries), key=lambda reply: reply.outcome)
    assert (won.outcome, lost.report["reason"]) == ("applied", "superseded")
    assert lost.report["items"][0]["successor"] == "id1"
    assert lost.report["items"][0]["lastWriter"] in ("alice", "bob")
    read = await gateway.carol.call("read_note", name="old")
    assert read.report["items"][0]["successor"] == "id1"
    assert 'superseded by "id1"' in read.text
    assert (await gateway.bob.call("write_note", name="id1", text="better")).outcome == "applied"
    assert (await gateway.bob.call("write_note", name="nil", text="x")).report[
        "reason"
    ] == "deleted"
    deleted = await gateway.bob.call("delete_note", name="old", if_match=read.revision)
    assert deleted.report["reason"] == "superseded"


async def test_a_native_tool_needs_its_own_precondition_and_its_conflict_is_ours(guard, backend):
    backend.tools[2]["inputSchema"]["properties"]["etag"] = {"type": "string"}
    rule = {
        "kind": "native",
        "keys": KEYS,
        "require": "has(args.etag)",
        "conflict": 'text == "412"',
    }
    gateway = await guard(rule)
    bare = await gateway.alice.call("write_note", name="a", text="1")
    assert bare.outcome == "precondition_required"
    assert "has(args.etag)" in bare.text
    assert (
        await gateway.alice.call("write_note", name="a", text="1", etag="0")
    ).outcome == "applied"
    backend.once("write_note", lambda _: failure("412"))
    lost = await gateway.bob.call("write_note", name="a", text="2", etag="0")
    (item,) = lost.report["items"]
    assert (lost.report["reason"], item["lastWriter"], item["content"]) == ("backend", "alice", "1")
    assert await gateway.metric("coherence_conflicts_total", reason="backend") == 1
    assert (await gateway.journal())[-1]["rivals"] == ["alice"]


async def test_set_adds_arguments_and_failed_recognises_a_false_success(guard, backend):
    rule = {
        "kind": "correct",
        "keys": KEYS,
        "set": '{"was": before[args.name]}',
        "failed": "has(data.why)",
    }
    alice = (await guard(rule)).alice
    backend.notes["a"] = "old"
    backend.once("write_note", lambda _: result({"why": "full"}))
    revision = (await alice.call("read_note", name="a")).revision
    write = await alice.call("write_note", name="a", text="x", if_match=revision)
    assert (write.outcome, write.result["isError"]) == ("failed", True)
    assert backend.calls("write_note")[0].arguments == {"name": "a", "text": "x", "was": "old"}


@pytest.mark.parametrize(("patience", "outcome"), [("20s", "applied"), (0, "not_applied")])
async def test_visible_within_waits_for_a_slow_store(guard, backend, patience, outcome):
    def later(seen):
        backend.once("read_note", *[lambda _: result({"text": None})] * 3)

    backend.once("write_note", later)
    gateway = await guard(
        {"kind": "upsert", "keys": KEYS, "expect": HOLDS}, visible_within=patience
    )
    assert (await gateway.alice.call("write_note", name="a", text="x")).outcome == outcome
    assert await gateway.metric("coherence_visible_seconds_count") == (outcome == "applied")


async def test_lookup_key_gives_every_spelling_one_revision_and_one_grant(guard, backend):
    backend.notes |= {"mine/a": "old", "theirs/a": "old"}
    aliases = {"A": "mine/a", "mine/link": "theirs/a"}

    def resolve(seen):
        name = seen.arguments["name"] = aliases.get(seen.arguments["name"], seen.arguments["name"])
        return (
            None
            if "text" in seen.arguments
            else result({"id": name, "text": backend.notes.get(name)})
        )

    backend.always |= {"read_note": resolve, "write_note": resolve}
    access = [
        {"who": ["*"], "may": ["read"]},
        {"who": ["*"], "may": ["correct"], "keys": ["mine/*"]},
    ]
    rule = {"kind": "correct", "keys": KEYS, "expect": HOLDS}
    alice = (
        await guard(rule, {"access": access}, isolation="store", lookup=LOOKUP | {"key": "data.id"})
    ).alice
    mine, theirs = [(await alice.call("read_note", name=name)).revision for name in backend.notes]
    write = await alice.call("write_note", name="A", text="new", if_match=mine)
    assert (write.outcome, write.report["items"][0]["key"]) == ("applied", "mine/a")
    assert (
        await alice.call("write_note", name="mine/a", text="x", if_match=mine)
    ).outcome == "conflict"
    assert (
        await alice.call("write_note", name="mine/link", text="x", if_match=theirs)
    ).outcome == "forbidden"


async def test_a_bulk_write_needs_admin_and_leaves_older_records_proving_nothing(guard, backend):
    access = [
        {"who": ["*"], "may": ["read", "add", "correct"]},
        {"who": ["carol"], "may": ["admin"]},
    ]
    rule = {"kind": "upsert", "keys": KEYS, "expect": HOLDS}
    gateway = await guard(rule, {"access": access}, tools={"list_notes": {"kind": "bulk"}})
    backend.always["list_notes"] = lambda _: backend.notes.update(a="rebuilt")
    revision = (await gateway.alice.call("write_note", name="a", text="1")).revision
    assert (await gateway.alice.call("list_notes")).outcome == "forbidden"
    assert (await gateway.carol.call("list_notes")).outcome == "unverified"
    lost = await gateway.bob.call("write_note", name="a", text="2", if_match=revision)
    assert "lastWriter" not in lost.report["items"][0]
    assert await gateway.outcomes() == ["applied", "forbidden", "unverified", "conflict"]


async def test_when_in_doubt_nothing_is_sent(guard, backend):
    cases = [
        {"when": 'args.name == "broken"', "kind": "append", "keys": "[args.missing]"},
        {"when": 'args.name == "number"', "kind": "append", "keys": "[size(args)]"},
        {"when": 'args.name == "many"', "kind": "append", "keys": 'args.text.split("")'},
        {"when": "size(args.name) > 9", "kind": "append", "keys": KEYS},
    ]
    alice = (await guard(cases, tools={"delete_note": None})).alice
    for arguments in [
        {"name": "broken", "text": ""},
        {"name": "number", "text": ""},
        {"name": "many", "text": "x" * 1001},
        {"name": "no case", "text": ""},
        {"name": "x" * 4097, "text": ""},
        {"name": "long enough", "text": 5},
        {"name": "long enough", "text": "", "alias": "b"},
        {"name": "long enough", "text": "", "if_match": ["a"]},
    ]:
        assert (await alice.call("write_note", **arguments)).outcome == "invalid", arguments
    assert (await alice.call("delete_note", name="a")).outcome == "forbidden"
    assert (await alice.call("no_such_tool")).error["code"] == -32602
    assert "delete_note" not in await alice.tools()
    assert not backend.calls("write_note") + backend.calls("delete_note")


async def test_a_read_whose_items_fail_is_passed_on_and_logged(serve, backend, caplog):
    pack = {
        "extends": "demo",
        "tools": {"read_note": {"kind": "read", "items": "[data[data.text]]"}},
    }
    backend.notes["a"] = "confidential"
    read = await (await serve(backend.store(policy=pack))).alice.call("read_note", name="a")
    assert (read.data["text"], read.outcome, read.report["items"]) == ("confidential", "read", [])
    assert "[data[data.text]]" in caplog.text
    assert "confidential" not in caplog.text


async def test_a_tool_with_our_names_keeps_them(serve, backend):
    backend.tools[2]["inputSchema"]["properties"]["if_match"] = {"type": "integer"}
    backend.once("write_note", lambda seen: backend.serve(seen) and result({"coherence": 1}))
    alice = (await serve(backend.store())).alice
    assert "gateway_if_match" in (await alice.tools())["write_note"]["inputSchema"]["properties"]
    made = await alice.call("write_note", name="a", text="1", if_match=7)
    assert made.data == {"coherence": 1, "gateway_coherence": made.report}
    write = await alice.call("write_note", name="a", text="2", gateway_if_match=made.revision)
    assert (write.outcome, backend.calls("write_note")[0].arguments["if_match"]) == ("applied", 7)


async def test_without_a_lookup_the_ledger_counts_versions(serve, backend, any_ledger):
    gateway = await serve(backend.store(policy=COUNTED), ledger=any_ledger)
    alice, bob = gateway.alice, gateway.bob
    first = await alice.call("write_note", name="a", text="1")
    assert first.outcome == "unverified"
    assert (await bob.call("read_note", name="a")).revision == first.revision
    assert (await bob.call("write_note", name="a", text="2")).outcome == "precondition_required"
    second = await alice.call("write_note", name="a", text="1", if_match=first.revision)
    lost = await bob.call("write_note", name="a", text="2", if_match=first.revision)
    assert lost.report["reason"] == "stale"
    assert lost.report["items"][0].keys() == {"key", "lastWriter", "lastWriteAt"}

    await alice.call("delete_note", name="a", if_match=second.revision)
    lost = await bob.call("write_note", name="a", text="2", if_match=second.revision)
    assert lost.report["reason"] == "deleted"
    third = await bob.call("write_note", name="a", text="3")
    await alice.call("list_notes")
    assert (
        await bob.call("write_note", name="a", text="4", if_match=third.revision)
    ).outcome == "conflict"


@pytest.mark.parametrize("slow", ["read_note", "write_note"])
async def test_a_counted_read_gets_no_revision_for_a_key_written_meanwhile(
    serve, backend, any_ledger, slow
):
    gateway = await serve(backend.store(policy=COUNTED), ledger=any_ledger)
    revision, go = (
        (await gateway.alice.call("write_note", name="a", text="1")).revision,
        asyncio.Event(),
    )

    async def dawdle(seen):
        answer = backend.serve(seen)
        await go.wait()
        return answer

    backend.once(slow, dawdle)
    backend.seen.clear()
    calls = {
        "read_note": gateway.bob.call("read_note", name="a"),
        "write_note": gateway.alice.call("write_note", name="a", text="2", if_match=revision),
    }
    first = asyncio.create_task(calls.pop(slow))
    await eventually(lambda: backend.calls(slow))
    second = await calls.popitem()[1]
    go.set()
    read = min(await first, second, key=lambda reply: reply.outcome)
    assert read.report == {"outcome": "read", "items": [{"key": "a"}]}


async def test_another_ledger_repeats_no_counted_revision(serve, backend):
    backend.notes["a"] = "x"
    revisions = set()
    for file in ("one", "two"):
        gateway = await serve(backend.store(policy=COUNTED), ledger={"url": f"sqlite:///{file}"})
        revisions.add((await gateway.alice.call("read_note", name="a")).revision)
    assert len(revisions) == 2


@pytest.mark.parametrize("fault", ["lookups fail", "no answer"])
async def test_a_write_that_has_yet_to_show_keeps_its_lock(guard, backend, fault):
    def slowly(seen):
        asyncio.get_running_loop().call_later(0.7, backend.notes.update, {"a": "first"})
        if fault == "no answer":
            return web.Response(status=502)
        backend.once("read_note", lambda _: web.Response(status=500))
        return result({})

    backend.once("write_note", slowly)
    rule, store = {"kind": "upsert", "keys": KEYS}, {"timeouts": {"write": 0.4, "settle": 0}}
    gateway = await guard(rule, store, visible_within=1.5)
    await gateway.alice.call("write_note", name="a", text="first")
    assert (
        await until_free(gateway.bob, "write_note", name="a", text="rival")
    ).outcome == "precondition_required"


async def test_a_counted_item_needs_a_revision_after_a_restart_of_redis_or_a_new_pack(
    serve, backend, redis_server
):
    store, ledger = backend.store(timeouts={"write": 1, "settle": 0}), {"url": redis_server.url}
    gateway = await serve(store | {"policy": COUNTED}, ledger=ledger)
    await gateway.alice.call("write_note", name="cleared", text="1")
    await gateway.alice.call("list_notes")
    await gateway.alice.call("write_note", name="a", text="1")
    redis_server.kill()
    redis_server.start()
    tools = COUNTED["tools"] | {"write_note": {"kind": "upsert", "keys": "[args['name']]"}}
    gateway = await serve(store | {"policy": {"tools": tools}}, ledger=ledger)
    await eventually(lambda: gateway.metric("coherence_ledger_up", store="team"))
    bob = gateway.bob
    assert (await bob.call("write_note", name="a", text="2")).outcome == "precondition_required"
    assert (await bob.call("write_note", name="cleared", text="2")).outcome == "unverified"


async def test_a_key_that_the_server_assigns_cannot_be_corrected_before_it_is_read_back(
    guard, backend
):
    correct = {"kind": "correct", "keys": KEYS}
    gateway = await guard(
        {"kind": "create", "created": "[data.id]"}, tools={"delete_note": correct}
    )
    go = asyncio.Event()

    async def make(_):
        backend.notes["id0"] = "made"
        await go.wait()
        return result({"id": "id0"})

    backend.once("write_note", make)
    backend.once("delete_note", lambda _: backend.notes.update(id0="corrected") or result({}))
    making = asyncio.create_task(gateway.alice.call("write_note", name="", text="made"))
    await eventually(lambda: backend.notes)
    first = (await gateway.bob.call("read_note", name="id0")).revision
    correcting = asyncio.create_task(gateway.bob.call("delete_note", name="id0", if_match=first))
    await asyncio.wait([correcting], timeout=0.3)
    go.set()
    assert ((await making).revision, (await correcting).outcome) == (first, "applied")


async def test_a_slow_write_to_several_keys_is_applied_only_once_all_show(guard, backend):
    gateway = await guard({"kind": "upsert", "keys": 'args.name.split(",")'}, visible_within=20)

    def one_by_one(_):
        backend.notes["a"] = "x"
        asyncio.get_running_loop().call_later(0.3, backend.notes.update, {"b": "x"})
        return result({})

    backend.once("write_note", one_by_one)
    write = await gateway.alice.call("write_note", name="a,b", text="x")
    assert (write.outcome, backend.notes) == ("applied", {"a": "x", "b": "x"})
    assert all("revision" in item for item in write.report["items"])


async def test_without_a_lookup_a_failed_write_leaves_nothing_for_ever(serve, backend, any_ledger):
    ledger = (any_ledger or {}) | {"retention": {"writes": 1}}
    gateway = await serve(backend.store(policy=COUNTED), ledger=ledger)
    first = (await gateway.alice.call("write_note", name="real", text="x")).revision
    backend.once("write_note", *[lambda _: failure("no")] * 2)
    await gateway.alice.call("write_note", name="real", text="y", if_match=first)
    await gateway.alice.call("write_note", name="junk", text="x")
    await gateway.alice.call("write_note", name="last", text="x")
    await (book := gateway.service.runtime.ledger).prune({})
    assert (await book.view("team", [slot("real"), slot("junk")])).records.keys() == {slot("real")}
    assert (
        await gateway.bob.call("write_note", name="real", text="z", if_match=first)
    ).outcome == "conflict"


async def test_a_cascade_that_names_nothing_forgets_nobody(guard):
    cascading = {"kind": "correct", "keys": "[]", "cascades": True}
    gateway = await guard({"kind": "upsert", "keys": KEYS}, tools={"delete_note": cascading})
    old = (await gateway.alice.call("write_note", name="a", text="1")).revision
    await gateway.alice.call("write_note", name="a", text="2", if_match=old)
    await gateway.bob.call("delete_note", name="none")
    lost = await gateway.bob.call("write_note", name="a", text="3", if_match=old)
    assert lost.report["items"][0]["lastWriter"] == "alice"


RENAME = {
    "kind": "upsert",
    "keys": "[args.old, args.new]",
    "expect": "args.new in after && !(args.old in after)",
    "composed": {
        "description": "Rename a note.",
        "arguments": {"old": "Its name.", "new": "Its new name."},
        "calls": [
            {"tool": "write_note", "arguments": '{"name": args.new, "text": before[args.old]}'},
            {"tool": "delete_note", "arguments": '{"name": args.old}'},
        ],
    },
}


@pytest.mark.parametrize(
    ("refuses", "outcome", "left"),
    [
        (None, "applied", ["b"]),
        ("write_note", "failed", ["a"]),
        ("delete_note", "partial", ["a", "b"]),
    ],
)
async def test_a_composed_tool_stops_at_the_first_refusal(guard, backend, refuses, outcome, left):
    gateway = await guard({"kind": "upsert", "keys": KEYS}, tools={"rename": RENAME})
    backend.notes["a"] = "x"
    backend.once(refuses, lambda _: failure("no"))
    revision = (await gateway.alice.call("read_note", name="a")).revision
    renamed = await gateway.alice.call("rename", old="a", new="b", if_match=revision)
    assert (renamed.outcome, sorted(backend.notes)) == (outcome, left)
    (entry,) = await gateway.journal()
    assert (entry["outcome"], [key for key, now in entry["after"].items() if now]) == (
        outcome,
        left,
    )


async def test_a_composed_tool_that_stops_at_an_unreadable_answer_is_no_success(guard, backend):
    rule = {"kind": "upsert", "keys": KEYS, "failed": "data.missing"}
    gateway = await guard(rule, tools={"rename": RENAME})
    backend.notes["a"] = "x"
    revision = (await gateway.alice.call("read_note", name="a")).revision
    renamed = await gateway.alice.call("rename", old="a", new="b", if_match=revision)
    assert (renamed.outcome, sorted(backend.notes)) == ("partial", ["a", "b"])


async def test_an_answer_that_the_pack_takes_for_a_timeout_keeps_the_lock(guard, backend):
    rule, store = {"kind": "upsert", "keys": KEYS}, {"timeouts": {"settle": 600}}
    gateway = await guard(rule, store, in_doubt='error && text == "gave up"')
    backend.once("write_note", lambda _: failure("gave up"))
    assert (await gateway.alice.call("write_note", name="a", text="1")).outcome == "unknown"
    assert (await gateway.bob.call("write_note", name="a", text="2")).outcome == "busy"
    assert (await gateway.bob.call("write_note", name="b", text="2")).outcome == "applied"


async def test_a_hosts_own_argument_is_named_in_the_refusal_and_can_be_dropped(serve, backend):
    refused = await (await serve(backend.store())).alice.call(
        "write_note", name="a", text="1", toolCallId="1"
    )
    assert refused.outcome == "invalid" and "drop_arguments" in refused.text
    store = backend.store(drop_arguments=["toolCallId", "text"])
    alice = (await serve(store, ledger={"url": "sqlite:///other.db"})).alice
    for call_id in "12":
        retry = {"_headers": {"Idempotency-Key": "k"}, "toolCallId": call_id}
        assert (await alice.call("write_note", name="a", text="1", **retry)).outcome == "applied"
    assert [each.arguments for each in backend.calls("write_note")] == [{"name": "a", "text": "1"}]


async def test_a_read_that_gives_no_revision_says_which_one_does(serve, backend):
    assert (
        "read all of it with read_note"
        in (await (await serve(backend.store())).alice.call("list_notes")).text
    )
