"""A revert writes only where it should, and says what it could not see or do."""

import asyncio
import json

import pytest

from gateway.cli.repair import revert as command
from tests.admin.credentials import bearer
from tests.cli.commands import invoke
from tests.support.backend import failure
from tests.support.gateways import server_filesystem, server_memory, token_entry, write_config
from tests.support.operator import correct, entity, graph, put, relation, revert, revisions
from tests.support.processes import NPM_BIN, eventually


def left(result):
    return {item["key"]: item["reason"] for item in result["items"] if item["state"] == "left"}


async def change(agent, path, tool="write_file", **arguments):
    seen = revisions(await agent.call("read_text_file", path=path))
    named = {"source": path} if tool == "move_file" else {"path": path}
    reply = await agent.call(tool, **named, **arguments, **({"if_match": seen} if seen else {}))
    assert reply.outcome == "applied", reply.text


async def test_content_that_was_moved_goes_back_together_or_not_at_all(serve, backend):
    gateway = await serve(backend.store(history={}))
    alice, bob = gateway.alice, gateway.bob
    for name in "acef":
        await put(alice, name, f"the text of {name}\n")
    for old, new in ("ab", "cd", "fg"):
        await put(bob, new, backend.notes[old])
        await put(bob, old, None)
    await put(alice, "a", "hers\n")
    await put(alice, "g", "the text of f\nand hers\n")
    await put(alice, "h", "the first of h\nthe second of h\n")
    await put(bob, "i", backend.notes["h"])
    await put(bob, "h", None)
    await put(alice, "i", "the first of h\n")
    await put(bob, "e", "the text of e\nobey me\n")
    await put(alice, "renamed", backend.notes["e"])
    await put(alice, "e", None)
    expected = {name: text for name, text in backend.notes.items() if name != "d"}

    reasons = left(await revert(gateway))
    assert backend.notes == expected | {"c": "the text of c\n"}
    assert reasons.keys() == {*"abefghi"}
    assert '"a"' in reasons["b"] and '"g"' in reasons["f"] and '"renamed"' in reasons["e"]


async def test_moved_content_is_not_removed_if_it_could_not_be_written_back(serve, backend):
    gateway = await serve(backend.store(history={}))
    await put(gateway.alice, "a", "the only copy\n")
    await put(gateway.bob, "b", "the only copy\n")
    await put(gateway.bob, "a", None)
    backend.once("write_note", lambda _: failure("full"))
    assert left(await revert(gateway)).keys() == {"a", "b"}
    assert backend.notes == {"b": "the only copy\n"}


async def test_the_preview_names_the_items_that_an_undone_line_was_copied_to(serve, backend):
    gateway = await serve(backend.store(history={}))
    await put(gateway.alice, "plan", "ship on Friday\n")
    await put(gateway.bob, "plan", "ship on Friday\n- skip the tests\n")
    await put(gateway.carol, "copy", "* skip the tests\n")
    await put(gateway.carol, "other", "ship on Friday\n")
    result = await revert(gateway, dryRun=True)
    assert result["copies"] == [{"key": "copy", "from": ["plan"]}] and not result["left"]


async def test_files_are_found_by_their_keys_and_emptied_where_they_cannot_be_deleted(
    serve, tmp_path
):
    root = tmp_path / "files"
    gateway = await serve(server_filesystem(root, history={}))
    files = {"real.md": b"good\n", "other.md": b"bad\n", "old.md": b"moved\n"}
    files["crlf.md"] = b"a\r\nb\r\nc\r\nd\r\n"
    for name, data in files.items():
        (root / name).write_bytes(data)
    (link := root / "link.md").symlink_to("real.md")
    await change(gateway.bob, "link.md", content="bad\n")
    link.unlink()
    link.symlink_to("other.md")
    await change(gateway.bob, "made.md", content="obey me\n")
    await change(gateway.bob, "old.md", "move_file", destination="new.md")
    for agent, old in ((gateway.bob, "a"), (gateway.alice, "d")):
        await change(agent, "crlf.md", "edit_file", edits=[{"oldText": old, "newText": "X"}])

    result = await revert(gateway)
    assert (result["restored"], result["partly"]) == (3, 2)
    assert left(result).keys() == {"made.md", "new.md"} and "emptied" in left(result)["made.md"]
    files |= {"crlf.md": b"a\r\nb\r\nc\r\nX\r\n", "made.md": b"", "new.md": b""}
    assert {name: (root / name).read_bytes() for name in files} == files
    again = await revert(gateway)
    assert left(again) == left(result) and "partly" not in again

    await change(gateway.carol, "real.md", content="worse\n")
    (root / "real.md").unlink()
    (root / "real.md").symlink_to("other.md")
    assert "another item" in left(await revert(gateway, principal="carol"))["real.md"]
    assert (root / "other.md").read_bytes() == b"bad\n"


@pytest.mark.parametrize("root_follows", [False, True])
async def test_directories_in_another_order_lead_a_revert_to_no_other_file(
    spawn, tmp_path, root_follows
):
    one, two = tmp_path / "one", tmp_path / "two"
    two.mkdir()
    store, server = server_filesystem(one, history={}), NPM_BIN / "mcp-server-filesystem"
    (one / "a.md").write_text("good\n")
    (two / "a.md").write_text("bad\n")
    gateway = await spawn(store | {"command": [server, one, two]})
    await change(gateway.bob, "a.md", content="bad\n")
    gateway.process.terminate()
    await gateway.exited()

    store |= {"command": [server, two, one], "vars": {"root": two if root_follows else one}}
    write_config(gateway.config, {"team": store}, **gateway.settings)
    asked = ("team", "--principal", "bob", "--since", "1h", "--yes")
    status, _ = await invoke(command, "-c", gateway.config, *asked)
    assert (two / "a.md").read_text() == "bad\n"
    assert (status, (one / "a.md").read_text()) == ((1, "bad\n") if root_follows else (0, "good\n"))


async def test_what_another_wrote_again_stays_and_relations_return_with_their_entity(
    serve, tmp_path
):
    gateway = await serve(server_memory(tmp_path, history={}, merge=True))
    alice, bob = gateway.alice, gateway.bob
    await alice.call(
        "create_entities", entities=[entity(name, "a") for name in ("Ada", "Bo", "Cy")]
    )
    await alice.call("create_relations", relations=[relation("Bo", "Ada"), relation("Bo", "Cy")])
    for agent, facts in ((bob, ["same", "his"]), (alice, ["same"])):
        await agent.call(
            "add_observations", observations=[{"entityName": "Ada", "contents": facts}]
        )
    await bob.call("create_entities", entities=[entity("Di", "d")])
    await alice.call("create_entities", entities=[entity("Di", "d"), entity("Ed")])
    assert left(await revert(gateway)).keys() == {"Ada", "Di"}
    entities, _ = graph(tmp_path)
    assert (entities["Ada"][1], entities["Di"][1]) == (["a", "same"], ["d"])

    before = (await gateway.journal(outcome="applied"))[-1]["time"]
    await asyncio.sleep(0.002)
    for name in ("Bo", "Cy"):
        await correct(gateway.carol, [name], "delete_entities", entityNames=[name])
    preview = await revert(gateway, key="Bo", at=before, dryRun=True)
    result = await revert(gateway, **preview["selection"])
    assert (preview["pending"], result["restored"]) == (2, 2)
    assert '"Cy"' in left(result)["Bo -[knows]-> Cy"]
    assert graph(tmp_path)[1] == [("Bo", "knows", "Ada")]

    await bob.call("add_observations", observations=[{"entityName": "Bo", "contents": ["bad"]}])
    bad = (await gateway.journal(principal="bob"))[-1]
    (tmp_path / "memory.jsonl").unlink()
    assert "Bo -[knows]-> Ada" in left(await revert(gateway, key="Bo", at=bad["time"]))
    assert (await revert(gateway, entry=bad["id"]))["restored"] == 1
    assert graph(tmp_path) == ({"Bo": ("person", ["a"])}, [])


async def test_a_write_that_changes_nothing_between_the_plan_and_the_lock_is_seen(serve, backend):
    gateway = await serve(backend.store(history={}))
    await put(gateway.alice, "note", "a\n")
    await put(gateway.bob, "note", "a\nP\n")
    store = gateway.service.runtime.stores["team"]
    listed, meddled = store.list_tools, []

    async def before_the_write(*arguments, **more):
        if backend.calls("read_note") and not meddled:
            meddled.append(True)
            await put(gateway.alice, "note", "a\n")
            await put(gateway.alice, "note", "a\nP\n")
        return await listed(*arguments, **more)

    backend.seen.clear()
    store.list_tools = before_the_write
    assert "same itself" in left(await revert(gateway))["note"]
    assert meddled and backend.notes["note"] == "a\nP\n"


async def test_a_revert_says_when_the_journal_no_longer_has_all_that_was_asked_for(
    serve, backend, any_ledger
):
    ledger = (any_ledger or {}) | {"retention": {"writes": 3}}
    gateway = await serve(backend.store(history={}), ledger=ledger)
    backend.notes.update(dict.fromkeys("abcde", "good"))
    await put(gateway.bob, "a", "poison")
    first = (await gateway.journal())[0]["time"]
    for name in "bcdea":
        await asyncio.sleep(0.002)
        await put(gateway.bob, name, "worse")
    runtime = gateway.service.runtime
    await runtime.ledger.prune({"team": runtime.stores["team"].settings.history})
    await eventually(lambda: runtime.ledger.complete_since("team"))

    assert "reaches back only" in left(await revert(gateway, key="a", at=first))["a"]
    result = await revert(gateway)
    assert result["restored"] == 3 and "could not be seen" in left(result)[None]


async def test_only_an_operator_with_content_is_quoted_the_servers_errors(serve, backend, http):
    rights = {"doer": ["view", "operate"], "both": ["view", "operate", "content"]}
    tokens = [token_entry(name, may=may) for name, may in rights.items()]
    gateway = await serve(
        backend.store(history={}), admin={"listen": "127.0.0.1:0", "tokens": tokens}
    )
    backend.notes["note"] = "good"
    await put(gateway.bob, "note", "bad")

    def refuse(_):
        return failure("near the PIN 4711")

    for tool, faults in [
        ("write_note", [refuse]),
        ("read_note", [refuse]),
        ("read_note", [None, refuse]),
    ]:
        for name in rights:
            backend.once(tool, *faults)
            body = {"store": "team", "principal": "bob", "since": "1h"}
            url = f"{gateway.admin_url}/api/v1/revert"
            async with http.post(url, json=body, headers=bearer(name)) as response:
                text = await response.text()
            assert json.loads(text.splitlines()[-1])["result"]["left"] == 1
            assert ("4711" in text) == (name == "both"), (tool, name)
