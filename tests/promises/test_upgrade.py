"""A release is killed, and today's gateway takes over its config, its ledger and its clients."""

import asyncio
from contextlib import suppress

import aiohttp
import pytest

from tests.support.gateways import server_filesystem, server_memory
from tests.support.operator import put
from tests.support.processes import NPM_BIN, ROOT, cli, eventually
from tests.support.release import LAST
from tests.support.replica import Replica

COUNTED = {
    "isolation": "key",
    "tools": {
        "read_note": {"kind": "read", "items": 'data.text == null ? [] : [{"key": args.name}]'},
        "write_note": {"kind": "upsert", "keys": "[args.name]"},
    },
}
ONCE = {"name": "once", "text": "1", "_headers": {"Idempotency-Key": "once"}}
OPEN = {"name": "open", "text": "1", "_headers": {"Idempotency-Key": "open"}}


@pytest.fixture
async def released(release, http, processes, tmp_path):
    async def start(stores, **settings):
        named = {name: store | {"prefix": f"{name}_"} for name, store in stores.items()}
        gateway = Replica(http, processes, tmp_path, named, release, **settings)
        await gateway.start()
        return gateway

    return start


async def upgrade(gateway):
    await gateway.kill()
    gateway.code = ROOT
    await gateway.start()


def agents(gateway, store):
    return (gateway.agent(name, f"/mcp/{store}") for name in ("alice", "bob"))


async def notes_story(gateway, store, outcome):
    """Like each story, it pauses once, for the upgrade."""
    alice, bob = agents(gateway, store)

    def write(agent, name, text, **more):
        return agent.call("write_note", name=name, text=text, **more)

    written = await write(alice, f"{store} written", "1")
    await write(alice, f"{store} read", "1")
    read = await bob.call("read_note", name=f"{store} read")
    old = await write(alice, raced := f"{store} raced", "1")
    await write(alice, raced, "2", if_match=old.revision)
    stale = await write(bob, raced, "3", if_match=old.revision)
    # Without a lookup a conflict has no content to give, and so no revision.
    again = stale if store != "counted" else await bob.call("read_note", name=raced)
    yield

    for name, reply in (("written", written), ("read", read)):
        assert (
            await write(bob, f"{store} {name}", "2", if_match=reply.revision)
        ).outcome == outcome
    assert (await write(bob, raced, "4")).outcome == "precondition_required"
    still = (await write(bob, raced, "4", if_match=old.revision)).report
    assert (still["reason"], still["items"][0].get("lastWriter")) == ("stale", "alice")
    if again is stale:
        assert "-" in stale.revision
        repeat = await write(bob, raced, "3", if_match=stale.revision)
        assert repeat.report.get("reason") == "blind_retry"
    assert (await write(bob, raced, "2 and 3", if_match=again.revision)).outcome == outcome
    yield


async def test_a_released_ledger_opens_whole(release, released, backend, any_ledger):
    def store(name, **more):
        return {"url": f"{backend.url}/{name}", "policy": release / "policies/demo.yaml"} | more

    stores = {
        "notes": store("notes"),
        "counted": store("counted", policy=COUNTED),
        "brief": store("brief", timeouts={"write": 3, "settle": 0}),
        "patient": store("patient", timeouts={"write": 600, "lock": "200ms"}),
    }
    gateway = await released(stores, ledger=any_ledger)
    stories = (
        notes_story(gateway, "notes", "applied"),
        notes_story(gateway, "counted", "unverified"),
    )
    for story in stories:
        await anext(story)
    alice, bob = agents(gateway, "notes")
    once = await alice.call("write_note", **ONCE)
    watched = await alice.call("write_note", name="watched", text="1")
    journal = await gateway.journal()

    async def leave_open(store):
        with suppress(aiohttp.ClientError):
            await next(agents(gateway, store)).call("write_note", **OPEN)

    async def hang(_):
        await asyncio.Event().wait()

    sent = len(backend.calls("write_note")) + 2
    backend.once("write_note", hang, hang)
    writes = asyncio.gather(leave_open("brief"), leave_open("patient"))
    await eventually(lambda: len(backend.calls("write_note")) == sent)
    backend.notes.update(open="1", watched="changed around the gateway")
    await upgrade(gateway)
    await writes

    kept = await gateway.journal()
    assert [each for each in kept if each["store"] in ("notes", "counted")] == journal
    assert await gateway.journal(store="notes", key="once", principal="alice") == [journal[-2]]

    (orphan,) = await eventually(lambda: gateway.journal(store="brief", key="open"))
    assert (orphan["principal"], orphan["outcome"]) == ("alice", "unknown")
    assert orphan["before"] == {"open": None} and orphan["after"]["open"]
    retry = (await next(agents(gateway, "brief")).call("write_note", **OPEN)).report
    assert (retry["outcome"], retry["replayed"], retry["entry"]) == ("unknown", True, orphan["id"])
    rival = await gateway.agent("bob", "/mcp/patient").call("write_note", name="open", text="2")
    assert rival.outcome == "busy"

    assert (await alice.call("write_note", **ONCE)).report == once.report | {"replayed": True}
    assert (await alice.call("write_note", **ONCE | {"text": "2"})).outcome == "invalid"
    assert len(backend.calls("write_note")) == sent

    for story in stories:
        await anext(story)
    await bob.call("write_note", name="watched", text="2", if_match=watched.revision)
    assert [each["keys"] for each in await gateway.journal(outcome="drift")] == [["watched"]]


async def graph_story(gateway, store):
    alice, bob = agents(gateway, store)
    names = ("read", "raced", "gone", "é [x]-> y")
    entities = [{"name": name, "entityType": "t", "observations": ["1", "2"]} for name in names]
    relations = [{"from": "read", "to": to, "relationType": "knows"} for to in ("raced", "read")]

    def drop(agent, name, fact, revision):
        deletions = [{"entityName": name, "observations": [fact]}]
        return agent.call("delete_observations", deletions=deletions, if_match=revision)

    def revisions(reply):
        return {item["key"]: item["revision"] for item in reply.report["items"]}

    made = revisions(await alice.call("create_entities", entities=entities))
    related = await alice.call("create_relations", relations=relations[:1])
    await alice.call("create_relations", relations=relations[1:])
    read = revisions(await bob.call("read_graph"))
    await drop(alice, "raced", "1", made["raced"])
    stale = await bob.call("delete_entities", entityNames=["raced"], if_match=made["raced"])
    assert "-" in stale.revision
    yield

    replies = [
        await drop(bob, "read", "1", read["read"]),
        await drop(bob, names[3], "1", read[names[3]]),
        await drop(bob, "raced", "2", stale.revision),
        await alice.call("delete_relations", relations=relations[:1], if_match=related.revision),
        await bob.call(
            "delete_relations", relations=relations[1:], if_match=read["read -[knows]-> read"]
        ),
        await alice.call("delete_entities", entityNames=["gone"], if_match=made["gone"]),
    ]
    assert [reply.outcome for reply in replies] == ["applied"] * 6
    assert (await drop(bob, "read", "2", read["read"])).outcome == "conflict"
    yield


async def files_story(gateway, store, root):
    alice, bob = agents(gateway, store)

    def write(agent, name, text, **more):
        return agent.call("write_file", path=str(root / name), content=text, **more)

    written = await write(alice, "written.md", "one\r\ntwo")
    await write(alice, "read é.md", "one\n")
    read = await bob.call("read_text_file", path="read é.md")
    old = await write(alice, "raced.md", "1")
    await write(alice, "raced.md", "2", if_match=old.revision)
    stale = await write(bob, "raced.md", "3", if_match=old.revision)
    yield

    edits = [{"oldText": "one", "newText": "three"}]
    replies = [
        await write(alice, "written.md", "three", if_match=written.revision),
        await bob.call("edit_file", path="read é.md", edits=edits, if_match=read.revision),
        await write(bob, "raced.md", "2 and 3", if_match=stale.revision),
    ]
    assert [reply.outcome for reply in replies] == ["applied"] * 3
    assert (await write(bob, "raced.md", "4", if_match=old.revision)).outcome == "conflict"
    yield


async def bank_story(gateway):
    alice, _ = agents(gateway, "bank")
    file = {"projectName": "ops", "fileName": "plan.md"}
    written = await alice.call("memory_bank_write", **file, content="1")
    yield

    update = await alice.call("memory_bank_update", **file, content="2", if_match=written.revision)
    assert update.outcome == "applied"
    yield


async def test_released_revisions_are_accepted_on_real_servers(release, released, tmp_path):
    """A store names a shipped pack, which is today's after the upgrade, or a copy of the old."""
    for name in ("copy", "bank"):
        (tmp_path / name).mkdir()
    packs, files = release / "policies", tmp_path / "files"
    gateway = await released(
        {
            "graph": server_memory(tmp_path),
            "copy": server_memory(tmp_path / "copy", policy=packs / "server-memory.yaml"),
            "files": server_filesystem(files),
            "bank": {
                "command": [NPM_BIN / "mcp-server-memory-bank"],
                "env": {"MEMORY_BANK_ROOT": tmp_path / "bank"},
                "policy": "memory-bank",
            },
        }
    )
    stories = (
        graph_story(gateway, "graph"),
        graph_story(gateway, "copy"),
        files_story(gateway, "files", files),
        bank_story(gateway),
    )
    for story in stories:
        await anext(story)
    await upgrade(gateway)
    for story in stories:
        await anext(story)
    assert await gateway.journal(outcome="drift") == []


@pytest.mark.parametrize("release", [LAST], indirect=True)
async def test_released_history_notes_and_suspensions_go_on(released, backend, any_ledger):
    store = backend.store(history={}, merge=True, preconditions="remembered")
    gateway = await released({"team": store}, ledger=any_ledger)
    alice, bob, carol = (gateway.agent(name, "/mcp/team") for name in ("alice", "bob", "carol"))

    async def command(name, *arguments):
        done = await cli(name, "-c", gateway.config, *arguments, cwd=gateway.code)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    first = await put(alice, "plan", "# Plan\none\n\ntwo\n\nthree\n")
    await put(alice, "gone", "kept\n")
    await put(bob, "plan", "# Plan\none\n\nspoiled\n\nthree\n")
    await put(bob, "gone", None)
    await carol.call("read_note", name="plan")
    await put(alice, "plan", "# Plan\nONE\n\nspoiled\n\nthree\n")
    await command("suspend", "bob")
    await upgrade(gateway)

    assert (await bob.call("write_note", name="new", text="")).report["reason"] == "suspended"
    late = await carol.call("write_note", name="plan", text="# Plan\none\n\nspoiled\n\n3\n")
    assert late.report["merged"]
    shown = await command("show", "team", "plan", "--revision", first.revision)
    assert shown == "# Plan\none\n\ntwo\n\nthree\n"
    await command("revert", "team", "--principal", "bob", "--since", "1h", "--yes")
    assert backend.notes == {"plan": "# Plan\nONE\n\ntwo\n\n3\n", "gone": "kept\n"}
    # With `history` as it was released, nothing is copied that nobody wrote.
    assert not backend.calls("list_notes")
    assert await gateway.journal(outcome="drift") == []
