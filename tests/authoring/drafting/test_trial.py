"""`init --try` drafts from what a server does, and touches nothing but its own item."""

import json
import re
from itertools import count

import pytest
import yaml

from gateway.authoring.client import connect
from gateway.authoring.drafting.guesses import guessed_draft
from gateway.authoring.drafting.tried import Drafter
from gateway.config.load import load
from gateway.config.settings import Backend
from gateway.failure import Failure
from tests.authoring.servers import backend_of, init_by_trial
from tests.policies.probing import scanned
from tests.support.backend import failure, result
from tests.support.processes import cli

SHORT = ("--yes", "--writes", 8)


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    """None of these servers shows a write late, or a clock in its replies."""
    monkeypatch.setattr("gateway.authoring.drafting.trial._PAUSES", (0,))
    monkeypatch.setattr("gateway.authoring.drafting.trial._TICK", 0)


def tool(name, *arguments, **more):
    """An argument is `name` or `name?`, and is a string unless it says `name:type`."""
    parsed = [each.replace("?", "").partition(":") for each in arguments]
    properties = {name: {"type": kind or "string"} for name, _, kind in parsed}
    required = [name for name, each in zip(properties, arguments, strict=True) if "?" not in each]
    schema = {"type": "object", "properties": properties, "required": required}
    return {"name": name, "inputSchema": schema, **more}


def said(text):
    return {"resultType": "complete", "content": [{"type": "text", "text": text}]}


def called(backend):
    return {each.params["name"] for each in backend.seen if "name" in each.params}


async def draft_for(backend):
    async with connect("memory", Backend(url=backend.url)) as client:
        drafter = Drafter(client, await client.tools(), lambda *_: None)
        draft = await drafter.run()
    return yaml.safe_load(draft.text), draft, drafter.left


async def test_a_real_server_gets_a_pack_that_passes_merges_and_leaves_its_data(tmp_path, serve):
    store = backend_of("server-memory", tmp_path / "home")
    mine = {"type": "entity", "name": "Ada", "entityType": "person", "observations": ["a", "b"]}
    (file := tmp_path / "home/data/memory.jsonl").write_text(json.dumps(mine))
    status, printed = await init_by_trial(tmp_path, store, *SHORT)
    assert (status, json.loads(file.read_text())) == (0, mine), printed
    assert "yes: an overwrite" in printed
    assert re.search(r"is found +not asked +yes\n", printed)
    assert load(tmp_path / "gateway.yaml").settings.stores["memory"].history.scan == 300

    past = {"policy": "memory.pack.yaml", "history": {}, "merge": True}
    gateway = await serve(store | past)
    assert "delete_relations" not in await gateway.alice.tools()
    revision = (await gateway.bob.call("open_nodes", names=["Ada"])).revision

    async def remove(agent, fact):
        deletions = [{"entityName": "Ada", "observations": [fact]}]
        return await agent.call("delete_observations", deletions=deletions, if_match=revision)

    assert (await remove(gateway.alice, "a")).outcome == "applied"
    assert (await remove(gateway.bob, "a")).outcome == "conflict"
    assert (await remove(gateway.bob, "b")).report["merged"]


@pytest.fixture
def numbered(backend):
    """A server that numbers its notes, counts their views, and has tools that can do harm."""
    notes, ids = {1: {"id": 1, "title": "Mine", "body": "kept", "views": 0}}, count(2)

    def create(seen):
        notes[number] = {"id": (number := next(ids)), "views": 0, **seen.arguments}
        return said(f"Created note with ID: {number}.")

    def on_note(change):
        def handle(seen):
            if (note := notes.get(seen.arguments["id"])) is None:
                return failure(f"Note {seen.arguments['id']} does not exist")
            change(note, seen.arguments)
            return result({"note": note})

        return handle

    backend.tools = [
        tool("set_profile", "name", "text"),
        tool("save_instructions", "content"),
        tool("delete_project", "id:integer"),
        tool("update_task", "id:integer", "text"),
        tool("delete_all_notes", "id?:integer"),
        tool("forget", "query"),
        tool("get_or_create_note", "title"),
        tool("get_next_task"),
        tool("create_note", "title", "body"),
        tool("get_note", "id:integer"),
        tool("update_note", "id:integer", "body?", "title?", "project?"),
        tool("delete_note", "id:integer"),
    ]
    backend.always |= {
        "create_note": create,
        "get_note": on_note(lambda note, _: note.update(views=note["views"] + 1)),
        "update_note": on_note(dict.update),
        "delete_note": on_note(lambda note, _: notes.pop(note["id"])),
    }
    return notes


async def test_ids_and_counters_are_found_and_no_other_thing_is_touched(
    backend, numbered, tmp_path, serve
):
    status, printed = await init_by_trial(tmp_path, {"url": backend.url}, *SHORT)
    assert status == 0, printed
    assert called(backend) == {"create_note", "get_note", "update_note", "delete_note"}
    assert numbered == {1: {"id": 1, "title": "Mine", "body": "kept", "views": 0}}
    text = (tmp_path / "memory.pack.yaml").read_text()
    assert "Left out, as the server's own: id, views." in text
    assert text.count("# Untried.") == 8
    assert "Tested: create_note, get_note, update_note, delete_note." in printed
    assert "Withheld: set_profile, save_instructions, delete_project," in printed

    gateway = await serve(backend.store(policy="memory.pack.yaml"))
    alice = gateway.alice
    assert set(await alice.tools()) == called(backend)
    write = {"id": 1, "body": "new", "if_match": (await alice.call("get_note", id=1)).revision}
    untried = await alice.call("update_note", **write, title="Ours", project="other")
    assert (untried.outcome, 'Leave out "project":' in untried.text) == ("invalid", True)
    backend.once("update_note", lambda _: result({}))  # acknowledged, and dropped
    assert (await alice.call("update_note", **write)).outcome == "not_applied"
    assert (await alice.call("update_note", **write, title="Ours")).outcome == "applied"

    lost = printed[printed.index("The other 8 are refused") : printed.index("directly")]
    assert "do not say whether they read or write:\n  get_or_create_note: {kind: bulk}\n" in lost
    for name, rule in re.findall(r"^  (\w+):( {.*})$", lost, re.MULTILINE):
        text = text.replace(f"\n  {name}:\n", f"\n  {name}:{rule}\n")
    (tmp_path / "memory.pack.yaml").write_text(text)
    gateway = await serve(backend.store(policy="memory.pack.yaml"), ledger={"url": "sqlite:///b"})
    assert len(await gateway.alice.tools()) == len(backend.tools)


@pytest.mark.parametrize("refuses", [False, True])
async def test_no_draft_passes_without_the_memorys_main_write(backend, tmp_path, refuses):
    """A server for code, whose tools for files come first."""
    held = {"path": {}, "memory_name": {}}

    def read(seen):
        ((kind, name),) = seen.arguments.items()
        return said(held[kind][name]) if name in held[kind] else failure("Not found")

    def write(seen):
        kind = next(iter(seen.arguments.keys() & held))
        if refuses and kind == "memory_name":
            return failure("No project is active")
        held[kind][seen.arguments[kind]] = seen.arguments["content"]
        return said("Written")

    backend.tools = [
        *(tool("create_text_file", "path", "content"), tool("read_file", "path")),
        *(tool("write_memory", "memory_name", "content"), tool("read_memory", "memory_name")),
        tool("activate_project", "project", annotations={"readOnlyHint": True}),
    ]
    backend.always |= {"create_text_file": write, "write_memory": write}
    backend.always |= {"read_file": read, "read_memory": read}
    status, printed = await init_by_trial(tmp_path, {"url": backend.url}, *SHORT)
    tested = "create_text_file, read_file" if refuses else "write_memory, read_memory"
    assert (status, f"Tested: {tested}." in printed) == (refuses, True), printed
    assert ("write_memory seems to be the memory's main write" in printed) == refuses
    assert "  activate_project: {kind: bulk}" in printed


async def test_a_listing_in_pages_becomes_a_scan_of_every_item(backend, serve):
    def listing(seen):
        names = [*backend.notes][seen.arguments["offset"] :][:2]
        return result({"result": json.dumps({"names": names})}) | said(json.dumps({"names": names}))

    backend.tools[1] = tool("list_notes", "offset?:integer", "limit?:integer")
    backend.always["list_notes"] = lambda seen: listing(seen) if seen.arguments else None
    pack, _, _ = await draft_for(backend)
    backend.notes |= dict.fromkeys("abcde", "text")
    assert await scanned(await serve(backend.store(policy=pack, history={}))) == (5, 0, 0, 0)


async def test_an_item_that_quotes_the_reply_for_a_missing_one_is_still_guarded(backend, serve):
    def read(seen):
        name = seen.arguments["name"]
        return said(backend.notes.get(name, f"No note found for {name}"))

    backend.always["read_note"] = read
    pack, _, left = await draft_for(backend)
    assert (backend.notes, left) == ({}, [])
    backend.notes["log"] = "No note found for log, it said."
    gateway = await serve(backend.store(policy=pack))
    blind = await gateway.alice.call("write_note", name="log", text="")
    assert blind.outcome == "precondition_required"


async def test_an_error_that_could_mean_anything_is_not_taken_for_a_missing_item(backend):
    backend.always["read_note"] = lambda seen: (
        None if seen.arguments["name"] in backend.notes else failure("Something went wrong")
    )
    pack, draft, left = await draft_for(backend)
    assert ("lookup" in pack, any(pack["tools"].values())) == (False, False)
    assert "No read" in draft.problem
    assert (backend.notes, left) == ({}, [])


async def test_a_server_that_trims_gets_no_merge_and_no_restore(backend, serve):
    def write(seen):
        backend.notes[seen.arguments["name"]] = seen.arguments["text"].strip()
        return result({"saved": True})

    backend.always["write_note"] = write
    pack, _, _ = await draft_for(backend)
    assert "restore" not in pack["lookup"] and "merge" not in pack["tools"]["write_note"]
    gateway = await serve(backend.store(policy=pack))
    assert (await gateway.alice.call("write_note", name="a", text=" 1 ")).outcome == "applied"


async def test_an_overwrite_flag_cannot_replace_an_item_that_the_lookup_missed(backend, serve):
    def write(seen):
        name = seen.arguments["name"].lower()
        if name in backend.notes and not seen.arguments.get("overwrite"):
            return failure("It exists")
        backend.notes[name] = seen.arguments["text"]
        return result({"saved": True})

    backend.tools[2] = tool("write_note", "name", "text", "overwrite?:boolean")
    backend.always["write_note"] = write
    gateway = await serve(backend.store(policy=(await draft_for(backend))[0]))
    made = await gateway.alice.call("write_note", name="a", text="1", overwrite=True)
    await gateway.bob.call("write_note", name="A", text="2", overwrite=True)
    assert (made.outcome, backend.notes) == ("applied", {"a": "1"})


async def test_what_cannot_be_deleted_is_named(backend):
    del backend.tools[-1]
    pack, _, left = await draft_for(backend)
    assert (left, "remove" in pack["probe"]) == ([*backend.notes], False) and left


async def test_it_calls_nothing_and_writes_no_file_without_a_yes(backend, tmp_path):
    del backend.tools[1]
    command = ("init", "-c", tmp_path / "gateway.yaml", "--try", "--url", backend.url)
    done = await cli(*command, stdin="n\n")
    assert (done.returncode, called(backend), list(tmp_path.iterdir())) == (1, set(), [])
    assert "coherence-probe-" in done.stderr.partition("Go on?")[0]


async def test_a_server_that_dies_under_the_trial_is_quoted(tmp_path):
    store = backend_of("server-memory", tmp_path / "home")
    (hook := tmp_path / "dies.cjs").write_text(
        "require('fs').promises.writeFile = () => new Promise(() =>"
        " setTimeout(() => { throw new Error('the disk is on fire') }))"
    )
    store["env"]["NODE_OPTIONS"] = f"--require {hook}"
    with pytest.raises(Failure, match="Error: the disk is on fire"):
        await init_by_trial(tmp_path, store, "--yes")
    assert not list(tmp_path.glob("*.yaml"))


def test_without_a_trial_no_read_is_guessed_to_be_bulk():
    tools = [
        tool("context_get_related", "key"),
        tool("context_get", "key?", "channel?"),
        tool("context_save", "key", "value"),
        tool("context_timeline"),
        tool("context_peek", annotations={"readOnlyHint": True}),
        tool("context_digest", description="Shows what was saved today."),
        tool("context_delegate", "task"),
        tool("context_import", "file"),
    ]
    text = guessed_draft({each["name"]: each for each in tools})
    assert not any(yaml.safe_load(text)["tools"].values())
    pack = yaml.safe_load(text.replace("#? ", ""))
    kinds = [rule and rule["kind"] for rule in pack["tools"].values()]
    assert kinds == ["read", "read", "upsert", "read", "read", "read", None, "bulk"]
    assert pack["lookup"]["tool"] == "context_get"
