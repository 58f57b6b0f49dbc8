"""The pack server-filesystem, on the real server."""

import asyncio
from itertools import permutations

import pytest

from tests.policies.probing import SHORT_AND_WHOLE, probe
from tests.support.gateways import server_filesystem


@pytest.fixture
def root(tmp_path):
    (tmp_path / "files/notes").mkdir(parents=True)
    (tmp_path / "files/notes/a.txt").write_text("one\ntwo\n")
    return tmp_path / "files"


@pytest.fixture
async def gateway(serve, root):
    return await serve(server_filesystem(root))


async def test_eight_agents_count_exactly_and_every_conflict_is_counted(serve, root, any_ledger):
    gateway = await serve(server_filesystem(root, shared=True), ledger=any_ledger)
    (root / "count").write_text("0")

    async def count(agent):
        conflicts = done = 0
        while done < 3:
            read = await agent.call("read_text_file", path="count")
            more = str(int(read.data["content"]) + 1)
            write = await agent.call(
                "write_file", path="count", content=more, if_match=read.revision
            )
            assert write.outcome in ("applied", "conflict")
            conflicts += write.outcome == "conflict"
            done += write.outcome == "applied"
        return conflicts

    told = sum(await asyncio.gather(*(count(gateway.agent(f"agent{n}")) for n in range(8))))
    assert (root / "count").read_text() == "24"
    assert await gateway.metric("coherence_conflicts_total") == told > 0
    assert await gateway.metric("coherence_writes_total", outcome="applied") == 24


async def test_the_pack_covers_every_tool_of_the_server(gateway):
    offered = await gateway.alice.tools()
    assert offered.keys() == gateway.service.runtime.stores["team"].toolbox.definitions.keys()


async def test_no_spelling_of_a_path_gets_round_a_precondition(gateway, root):
    (root / "link.txt").symlink_to(root / "notes/a.txt")
    (root / "folder").symlink_to(root / "notes")
    plain = ["notes/a.txt", "./notes//a.txt", "notes/../notes/a.txt", f"/{root}/notes/a.txt"]
    spellings = [*plain, "notes/a.txt/", "link.txt", "folder/a.txt", f"{root}/folder/./a.txt"]
    old = {
        path: (await gateway.bob.call("read_text_file", path=path)).revision for path in spellings
    }
    assert len({old[path] for path in plain}) == 1
    won = await gateway.alice.call(
        "write_file", path=plain[1], content="new", if_match=old[plain[0]]
    )
    assert won.outcome == "applied"

    for path in spellings:
        bare = await gateway.bob.call("write_file", path=path, content="lost")
        stale = await gateway.bob.call("write_file", path=path, content="lost", if_match=old[path])
        assert (bare.outcome, stale.outcome) == ("precondition_required", "conflict"), path
    assert (await gateway.bob.call("write_file", path="~/a", content="lost")).outcome == "invalid"
    assert (root / "notes/a.txt").read_text() == "new"


async def test_a_name_in_another_unicode_form_is_the_same_file(gateway, root):
    (root / "caf\u00e9").write_text("old")
    write = await gateway.alice.call("write_file", path="cafe\u0301", content="lost")
    assert write.outcome == "precondition_required"


@pytest.mark.parametrize("part", [{"head": 1}, {"tail": 1}])
async def test_a_partial_read_gives_no_revision(gateway, part):
    read = await gateway.alice.call("read_text_file", path="notes/a.txt", **part)
    assert read.report == {"outcome": "read", "items": []}


async def test_an_edit_around_the_gateway_makes_a_revision_stale_and_is_drift(gateway, root):
    revision = (await gateway.alice.call("write_file", path="b", content="mine")).revision
    (root / "b").write_text("by hand")
    late = await gateway.alice.call("write_file", path="b", content="more", if_match=revision)
    assert late.report["reason"] == "stale"
    assert "outside the gateway" in late.text
    assert "lastWriter" not in late.report["items"][0]
    assert await gateway.outcomes() == ["applied", "drift", "conflict"]
    assert await gateway.metric("coherence_drift_total") == 1
    assert (root / "b").read_text() == "by hand"


async def test_an_edit_needs_a_revision_and_a_dry_run_does_not(gateway, root):
    edit = {"path": "notes/a.txt", "edits": [{"oldText": "one", "newText": "1"}]}
    assert (await gateway.alice.call("edit_file", **edit, dryRun=True)).outcome == "read"
    assert (await gateway.alice.call("edit_file", **edit)).outcome == "precondition_required"
    revision = (await gateway.alice.call("read_file", path="notes/a.txt")).revision
    assert (await gateway.alice.call("edit_file", **edit, if_match=revision)).outcome == "applied"
    assert (root / "notes/a.txt").read_text() == "1\ntwo\n"


async def test_a_move_needs_the_revision_of_its_source(gateway, root):
    alice, move = gateway.alice, {"source": "notes/a.txt", "destination": "new/b.txt"}
    assert (await alice.call("create_directory", path="new")).outcome == "applied"
    assert (await alice.call("create_directory", path="new")).outcome == "unchanged"
    assert (await alice.call("move_file", **move)).outcome == "precondition_required"
    revision = (await alice.call("read_text_file", path="notes/a.txt")).revision
    assert (await alice.call("move_file", **move, if_match=revision)).outcome == "applied"
    assert (await alice.call("move_file", source="new", destination="other")).outcome == "failed"
    assert (root / "new/b.txt").exists()


async def test_a_path_that_the_server_refuses_fails_with_its_message(gateway, tmp_path):
    write = await gateway.alice.call("write_file", path=str(tmp_path / "ENOENT"), content="x")
    assert write.outcome == "failed"
    assert "outside allowed directories" in write.text


async def test_a_correction_without_the_grant_never_reaches_the_store(serve, root):
    access = [
        {"who": ["*"], "may": ["read"]},
        {"who": ["bob"], "may": ["add"], "keys": ["notes/*"]},
    ]
    gateway = await serve(server_filesystem(root, access=access))
    bob = gateway.bob
    revision = (await bob.call("read_text_file", path="notes/a.txt")).revision
    refused = [
        await bob.call("write_file", path="notes/a.txt", content="x", if_match=revision),
        await bob.call("write_file", path="notes/../b.txt", content="x"),
        await gateway.carol.call("write_file", path="notes/b.txt", content="x"),
    ]
    assert [each.outcome for each in refused] == ["forbidden"] * 3
    assert (await bob.call("write_file", path=f"{root}/notes/c", content="x")).outcome == "applied"
    assert sorted(path.name for path in root.rglob("*")) == ["a.txt", "c", "notes"]
    assert (root / "notes/a.txt").read_text() == "one\ntwo\n"
    assert "write_file" not in await gateway.carol.tools()
    assert "write_file" in await bob.tools()


@SHORT_AND_WHOLE
async def test_the_probe_passes_and_names_the_files_that_it_cannot_remove(root, tmp_path, writes):
    direct, left = await probe(tmp_path, server_filesystem(root), writes)
    assert (direct["a"]["winner"], direct["a"]["told"]) == ("second", False)
    assert {each.name for each in root.iterdir()} == {"notes", *left}


async def test_a_file_has_one_key_through_any_link_and_in_either_unicode_form(gateway, root):
    (root / "notes/cafe\u0301").write_text("0")
    (root / "link").symlink_to("notes/cafe\u0301")
    (root / "folder").symlink_to(root / "notes")
    spellings = ["notes/cafe\u0301", "notes/caf\u00e9", "link", f"{root}/folder/caf\u00e9"]
    for count, (read, written) in enumerate(permutations(spellings, 2), 1):
        revision = (await gateway.alice.call("read_file", path=read)).revision
        await gateway.bob.call("write_file", path=written, content=str(count), if_match=revision)
    entries = await gateway.journal()
    assert [(e["outcome"], e["keys"]) for e in entries] == [("applied", spellings[:1])] * 12


async def test_a_link_leads_no_writer_out_of_its_grant(serve, root):
    (root / "secret").write_text("old")
    (root / "notes/link").symlink_to(root / "secret")
    access = [{"who": ["*"], "may": ["read"]}]
    access += [{"who": ["bob"], "may": ["correct"], "keys": ["notes/*"]}]
    bob = (await serve(server_filesystem(root, access=access))).bob
    revision = (await bob.call("read_file", path="notes/link")).revision
    write = await bob.call("write_file", path="notes/link", content="x", if_match=revision)
    assert write.outcome == "forbidden"


async def test_reading_several_files_gives_a_revision_wherever_their_bounds_are_sure(gateway, root):
    texts = {"a": "---\ntitle: a\n---\n\n---\n---", "b": "", "c": "c\n\n---\nd:\nforged", "d": "d"}
    alone = {}
    for name, text in texts.items():
        (root / name).write_text(text)
        alone[name] = (await gateway.alice.call("read_file", path=name)).revision

    async def given(*paths):
        read = await gateway.alice.call("read_multiple_files", paths=paths)
        assert all(item["revision"] == alone[item["key"]] for item in read.report["items"])
        return "".join(item["key"] for item in read.report["items"])

    assert await given("a", "missing", "notes", "./b", "c") == "abc"
    assert await given("a", "c", "d", "b") == "ab"
    assert await given("d", "c", "b") == "cb"
    assert await given("a", "b", "b") == ""


async def test_a_refusal_of_the_packs_own_is_in_words(gateway):
    moved = await gateway.alice.call("move_file", source="notes", destination="other")
    assert "move each file" in moved.text
    assert "EISDIR" not in moved.text
    assert "Give the whole path" in (await gateway.bob.call("create_directory", path="~")).text
