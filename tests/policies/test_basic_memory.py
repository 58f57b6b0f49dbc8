"""The pack basic-memory, on the real server."""

import json

import pytest

from tests.policies.probing import KEPT, assert_names_every_tool, probe, ready, scanned
from tests.policies.servers import basic_memory
from tests.support.operator import revert
from tests.support.processes import eventually

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(1800)]


@pytest.fixture
def store(tmp_path):
    return basic_memory(tmp_path)


@pytest.fixture
async def gateway(serve, store):
    return await ready(serve, store)


async def test_the_probe_passes_and_leaves_no_note(store, tmp_path):
    direct, left = await probe(tmp_path, store)
    assert (direct["a"]["winner"], direct["a"]["told"]) == ("second", False)
    assert left == list(tmp_path.rglob("*.md")) == []


async def test_no_spelling_of_a_note_gets_round_a_precondition(gateway, tmp_path):
    await assert_names_every_tool(gateway)
    alice, bob = gateway.alice, gateway.bob
    note = {"title": "Deploy: Plan", "directory": "ops", "overwrite": True}
    made = await alice.call("write_note", **note, content="Friday")
    assert made.report["items"] == [{"key": "main/ops/deploy-plan", "revision": made.revision}]
    spellings = [
        "Deploy: Plan",
        "ops/Deploy- Plan.md",
        "ops/deploy-plan",
        "main/ops/deploy-plan",
        "memory://main/ops/deploy-plan",
    ]
    for identifier in spellings:
        assert (await bob.call("read_note", identifier=identifier)).revision == made.revision
    read = {"identifier": spellings[0], "output_format": "json"}
    assert (await bob.call("read_note", **read, include_frontmatter=True)).revision == made.revision
    for part in (read, {"identifier": spellings[0], "start_line": 2}, {"identifier": "Nothing"}):
        assert (await bob.call("read_note", **part)).report["items"] == []

    won = await alice.call("write_note", **note, content="Monday", if_match=made.revision)
    assert won.outcome == "applied"
    edit = {"operation": "find_replace", "find_text": "day", "content": "M"}
    for identifier in spellings:
        lost = await bob.call("edit_note", identifier=identifier, **edit, if_match=made.revision)
        assert (lost.report["reason"], lost.report["convergent"]) == ("stale", False)
    for other in ({"directory": "/ops/"}, {"directory": "./ops"}, {"title": "Deploy/ Plan"}):
        bare = await bob.call("write_note", **note | other, content="lost")
        assert bare.outcome == "precondition_required", other
    alias = await bob.call("write_note", title="New", directory="ops", content="x", force=True)
    assert alias.outcome == "invalid"
    (file,) = tmp_path.rglob("*.md")
    assert file.read_text().endswith("\nMonday")


async def test_each_kind_of_write_is_guarded(gateway, tmp_path):
    alice = gateway.alice
    content = "---\nstatus: open\n---\n\n# Plan\n\none\n"
    made = await alice.call("write_note", title="Plan", directory="ops", content=content)
    assert made.outcome == "applied"
    add = {"identifier": "Plan", "operation": "append", "content": "two"}
    assert (await alice.call("edit_note", **add)).outcome == "applied"
    assert (await alice.call("edit_note", **add | {"identifier": "ops/New"})).outcome == "applied"
    labelled = await alice.call("edit_note", **add, metadata={"status": "done"})
    assert labelled.outcome == "precondition_required"
    for form in ("text", "json"):
        theirs = await alice.call(
            "edit_note", **add, expected_checksum="0" * 64, output_format=form
        )
        assert theirs.report["reason"] == "backend"

    async def with_revision(tool, **arguments):
        revision = (await alice.call("read_note", identifier="Plan")).revision
        return (await alice.call(tool, identifier="Plan", **arguments, if_match=revision)).outcome

    replace = {"operation": "find_replace", "content": "1"}
    assert await with_revision("edit_note", **replace, find_text="one") == "applied"
    assert await with_revision("edit_note", **replace, find_text="absent") == "failed"
    assert await with_revision("move_note", destination_path="old/Plan.md") == "unverified"
    assert await with_revision("delete_note") == "applied"
    assert [file.name for file in tmp_path.rglob("*.md")] == ["New.md"]
    assert await gateway.metric("coherence_drift_total") == 0


async def test_what_the_server_tidies_is_guarded_under_the_name_that_it_gets(gateway, tmp_path):
    alice = gateway.alice
    for title, directory in (("Acme Inc.", "R&D (2026)"), (".a//b: ", r"x\y?"), ("2024", "")):
        note = {"title": title, "directory": directory, "overwrite": True}
        made = await alice.call("write_note", **note, content="one\r\n\r\n## Plan\r\nold\r\n")
        assert made.outcome == "applied", title
        assert (await alice.call("write_note", **note, content="lost")).outcome == (
            "precondition_required"
        )
        read = await alice.call("read_note", identifier=made.report["items"][0]["key"])
        assert read.revision == made.revision
    assert (tmp_path / "basic-memory/RD 2026/Acme Inc.md").exists()
    section = {"operation": "replace_section", "section": "Plan", "content": "## Plan\n\nnew"}
    edited = await alice.call("edit_note", identifier="2024", **section, if_match=made.revision)
    assert edited.outcome == "applied"


async def test_patches_merge_and_a_revert_puts_notes_back(serve, store, tmp_path):
    gateway = await ready(serve, store | KEPT)
    alice, bob = gateway.alice, gateway.bob

    def held():
        return {
            str(file.relative_to(tmp_path)): file.read_text() for file in tmp_path.rglob("*.md")
        }

    plan = await alice.call("write_note", title="Plan", directory="ops", content="one\ntwo\nsix")
    gone = await alice.call("write_note", title="Old: Notes", directory="ops", content="kept")
    good = held()
    for agent, word in ((bob, "one"), (alice, "six")):
        patch = {"operation": "find_replace", "find_text": word, "content": word.upper()}
        edited = await agent.call("edit_note", identifier="Plan", **patch, if_match=plan.revision)
        assert edited.outcome == "applied"
    await bob.call("delete_note", identifier="Old: Notes", if_match=gone.revision)
    await bob.call("write_note", title="Poison", directory="ops", content="x")
    result = await revert(gateway)
    assert result["left"] == 0, str(result["items"])
    assert held() == {name: text.replace("six", "SIX") for name, text in good.items()}


def note(title, permalink, body="one\n"):
    return f"---\ntitle: {json.dumps(title)}\ntype: note\npermalink: {permalink}\n---\n\n{body}"


async def test_notes_as_people_save_them_are_scanned_guarded_and_put_back(serve, store, tmp_path):
    """In a default project that is not `main`."""
    root, long = tmp_path / "work notes", "word " * 20 + "xy"
    texts = {
        "Ops Team/plan.md": note("Deploy: 'the' \"plan\"", "work/ops-team/plan"),
        "R&D (2026)/a: b.md": note("Not its file's name", "elsewhere", "# Another\n\n\n"),
        "long.md": f"---\ntitle: {long[:79]}\n  {long[80:]}\ntype: note\npermalink: long\n---\n1",
        "crlf.md": note("crlf", "work/crlf").replace("\n", "\r\n"),
        "bom.md": "\ufeff" + note("bom", "work/bom"),
    }
    for name, text in texts.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())
    (tmp_path / ".basic-memory").mkdir()
    config = {"projects": {"work": {"path": str(root)}}, "default_project": "work"}
    (tmp_path / ".basic-memory/config.json").write_text(json.dumps(config))
    gateway = await ready(serve, store | KEPT)
    alice, bob = gateway.alice, gateway.bob

    def held():
        return {str(f.relative_to(root)): f.read_bytes().decode() for f in root.rglob("*.md")}

    async def revision(name):
        items = (await alice.call("read_note", identifier=name)).report["items"]
        return items and items[0]["revision"]

    for name in texts:
        await eventually(lambda name=name: revision(name), 120)
    assert (await scanned(gateway), held()) == ((5, 0, 0, 0), texts)

    for name in ("crlf.md", "bom.md"):
        edit = {"operation": "find_replace", "find_text": "one", "content": "two"}
        edited = await bob.call("edit_note", identifier=name, **edit, if_match=await revision(name))
        assert edited.outcome == "applied"
    for name, key in zip(texts, ("work/ops-team/plan", "elsewhere", long), strict=False):
        deleted = await bob.call("delete_note", identifier=key, if_match=await revision(name))
        assert deleted.outcome == "applied"
    result = await revert(gateway)
    # The server cannot store a byte order mark, and the revert does not claim that it did.
    assert [each["key"] for each in result["items"] if each["state"] == "left"] == ["work/bom"]
    assert held() == texts | {"bom.md": texts["bom.md"][1:]}
    assert await scanned(gateway) == (0, 0, 0, 0)

    # The server's reads lag a save by about a second.
    for word in ("first", "second", "third"):
        stale = await revision("crlf.md")
        (root / "crlf.md").write_text(saved := note("crlf", "work/crlf", word))
        write = {"title": "crlf", "directory": "/", "content": "lost", "overwrite": True}
        assert (await bob.call("write_note", **write, if_match=stale)).report["reason"] == "stale"
        assert held()["crlf.md"] == saved
