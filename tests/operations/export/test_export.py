import json
import shutil
import stat

import pytest

from tests.stores.scan.scanning import KEPT, save_graph
from tests.support.gateways import server_filesystem, server_memory
from tests.support.operator import correct, entity, graph, relation
from tests.support.processes import cli, run


class Side:
    """One gateway, with its own memory, ledger and checkout."""

    def __init__(self, gateway, home):
        self.gateway, self.home, self.checkout = gateway, home, home / "checkout"

    async def command(self, name, *more, status=0, directory=None):
        done = await cli(name, "team", directory or self.checkout, "-c", self.gateway.config, *more)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    async def git(self, *arguments, status=0):
        own = ("-c", "user.name=person", "-c", "user.email=", "-c", "pull.rebase=false")
        done = await run("git", "-C", self.checkout, *own, *arguments)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout.splitlines()

    async def sync(self, other):
        await self.command("export", "--git")
        await self.git("pull", "--no-edit", other.checkout, "main")
        await self.command("import", "--yes")

    def delete(self, key, ending=".json"):
        """In the export, by hand."""
        manifest, start = self.checkout / "manifest.jsonl", f'{{"key":"{key}",'
        manifest.write_text(manifest.read_text().replace(start, f'{start}"deleted":true,'))
        (self.checkout / f"items/{key}{ending}").unlink()

    async def add(self, name, text, agent="alice"):
        added = [{"entityName": name, "contents": [text]}]
        reply = await self.gateway.agent(agent).call("add_observations", observations=added)
        assert reply.outcome == "applied"


@pytest.fixture
def side(spawn, tmp_path):
    async def start(name, store):
        (home := tmp_path / name).mkdir(exist_ok=True)
        ledger = {"url": f"sqlite:///{home}/ledger.db"}
        return Side(await spawn(store(home), ledger=ledger), home)

    return start


def a_graph(home):
    return server_memory(home, **KEPT)


def some_files(home):
    return server_filesystem(home / "root", **KEPT)


async def test_two_gateways_keep_one_graph_in_step_through_git(side):
    one, two = await side("one", a_graph), await side("two", a_graph)
    people = [entity("ann", "a"), entity("bo", "b", "old"), entity("cy", "c")]
    save_graph(one.home, people, [relation("ann", "bo"), relation("cy", "ann")])
    await one.command("export", "--git")
    assert stat.S_IMODE(one.checkout.stat().st_mode) == 0o700
    assert json.loads((one.checkout / "items/ann.json").read_text()) == people[0]
    await one.git("clone", ".", two.checkout)
    assert "5 to import" in await two.command("import", "--dry-run")
    assert not (two.home / "memory.jsonl").exists()
    await two.command("import", "--yes")
    assert graph(two.home) == graph(one.home)

    await one.add("ann", "from one")
    await correct(one.gateway.bob, ["cy"], "delete_entities", entityNames=["cy"])
    await two.add("ann", "from two", "carol")
    gone = [{"entityName": "bo", "observations": ["old"]}]
    await correct(two.gateway.carol, ["bo"], "delete_observations", deletions=gone)
    await two.gateway.carol.call("create_entities", entities=[entity("di", "d")])
    await one.command("export", "--git")
    await two.command("export", "--git")
    await two.git("pull", "--no-edit", one.checkout, "main")
    await two.add("ann", "after the export")
    # An export before the import overwrites nothing that was pulled.
    assert "import it first" in await two.command("export", "--git", status=1)
    await two.command("import", "--yes")
    await two.command("export", "--git")
    await one.sync(two)

    ann = ("person", ["a", "after the export", "from one", "from two"])
    entities = {"ann": ann, "bo": ("person", ["b"]), "di": ("person", ["d"])}
    assert graph(one.home) == graph(two.home) == (entities, [("ann", "knows", "bo")])
    assert "0 commits" in await one.command("export", "--git")
    assert await one.git("status", "--short") == []
    log = await one.git("log", "--format=%an %s")
    assert log[-1] == "before the gateway baseline: ann, and 4 more"
    assert {"bob delete_entities: cy, and 1 more", "carol create_entities: di"} <= set(log)
    assert log.count("alice add_observations: ann") == 2
    await one.git("fsck", "--strict")

    # A backup is not emptied with the memory, and brings it back.
    (one.home / "memory.jsonl").unlink()
    assert "lost 4 of its 4 items" in await one.command("export", status=1)
    await one.command("import", "--yes")
    assert graph(one.home) == graph(two.home)


async def test_two_gateways_keep_files_in_step_byte_for_byte(side):
    one, two = await side("one", some_files), await side("two", some_files)
    notes = {"plan.md": b"# Plan\n\na\nb\nc\nd\n", "deep/er/dos.md": b"\xef\xbb\xbfx\r\ny\r\n"}
    for name, raw in notes.items():
        (one.home / "root" / name).parent.mkdir(parents=True, exist_ok=True)
        (one.home / "root" / name).write_bytes(raw)
    await one.command("export", "--git")
    assert str(one.home) not in (one.checkout / "manifest.jsonl").read_text()
    await one.git("clone", ".", two.checkout)
    await two.command("import", "--yes")
    assert {name: (two.home / "root" / name).read_bytes() for name in notes} == notes

    (one.home / "root/plan.md").write_text("# Plan\n\nA\nb\nc\nd\n")
    (two.home / "root/plan.md").write_text("# Plan\n\na\nb\nc\nD\n")
    await one.command("export", "--git")
    await two.sync(one)
    await one.sync(two)
    for each in (one, two):
        assert (each.home / "root/plan.md").read_text() == "# Plan\n\nA\nb\nc\nD\n"

    # What both have changed in one place is left on both sides.
    (two.home / "root/plan.md").write_text("# Plan\n\nours\nb\nc\nD\n")
    (two.checkout / "items/plan.md").write_text("# Plan\n\ntheirs\nb\nc\nD\n")
    (two.checkout / "items/by hand.md").write_bytes(b"\xef\xbb\xbfnew\r\n")
    assert "left: items/plan.md: it has changed on both" in await two.command(
        "import", "--yes", status=1
    )
    await two.command("export", status=1)
    assert "ours" in (two.home / "root/plan.md").read_text()
    assert "theirs" in (two.checkout / "items/plan.md").read_text()
    assert (two.home / "root/by hand.md").read_bytes() == b"new\n"


async def test_a_damaged_export_is_refused_by_name_and_deletes_nothing(side, tmp_path):
    one = await side("one", a_graph)
    save_graph(one.home, [entity("ann", "a"), entity("bo", "b"), entity("cy", "c")])
    await one.command("export")
    held, manifest = graph(one.home), (one.checkout / "manifest.jsonl").read_text()
    ann = (one.checkout / "items/ann.json").read_text()
    harms = [
        ("items/ann.json", None, "items/ann.json: it is missing"),
        ("items/ann.json", ann[:20], "items/ann.json: "),
        ("items/ann.json", "null", "items/ann.json: it holds no item"),
        ("items/ann.json", ann.replace('"ann"', '"bo"'), "items/ann.json: its content is not"),
        ("items/ann.json", f"<<<<<<< a\n{ann}=======\n{ann}>>>>>>> b\n", "git conflict"),
        ("items/ann.json", ann.replace('"ann"', "null"), "items/ann.json: its content is not"),
        ("items/ann.json.orig", ann, "ann.json.orig is not in the manifest"),
        ("manifest.jsonl", "".join(manifest.splitlines(True)[:2]), "manifest.jsonl lacks"),
        ("manifest.jsonl", manifest.replace("items/bo", "items/../../bo"), "manifest.jsonl:3: "),
    ]
    for number, (file, text, said) in enumerate(harms):
        copy = shutil.copytree(one.checkout, tmp_path / f"copy{number}")
        (copy / file).unlink() if text is None else (copy / file).write_text(text)
        assert said in await one.command("import", "--yes", status=1, directory=copy)
    assert graph(one.home) == held

    (one.checkout / "items/ann.json").write_text(ann.replace('"a"', '"edited"'))
    (one.checkout / "items/di.json").write_text(json.dumps(entity("di", "d")))
    shutil.rmtree(one.checkout / ".bases")  # as in a new clone
    for path in (one.checkout / "manifest.jsonl", *one.checkout.glob("items/*")):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert "2 imported, 2 the same, 0 left" in await one.command("import", "--yes")
    assert graph(one.home)[0] == held[0] | {"ann": ("person", ["edited"]), "di": ("person", ["d"])}
    assert (await one.gateway.outcomes())[-1] == "imported"


async def test_a_new_copy_keeps_what_its_first_run_left_for_the_next(side):
    one = await side("one", a_graph)
    save_graph(one.home, [entity("ann", "a"), entity("bo", "b"), entity("cy", "c")])
    await one.command("export")
    shutil.rmtree(one.checkout / ".bases")
    (one.checkout / "items/ann.json").write_text(json.dumps(entity("ann", "edited")))
    one.delete("cy")
    for _ in range(2):
        assert "0 written, 0 removed, 2 left" in await one.command("export", status=1)
    await one.command("import", "--yes")
    assert graph(one.home)[0] == {"ann": ("person", ["edited"]), "bo": ("person", ["b"])}


async def test_a_deletion_that_was_left_is_left_again(side):
    one = await side("one", some_files)
    (one.home / "root/plan.md").write_text("a\n")
    await one.command("export")
    shutil.rmtree(one.checkout / ".bases")
    one.delete("plan.md", ending="")
    for _ in range(2):
        assert "do that by hand" in await one.command("import", "--yes", status=1)


async def test_an_export_that_lacks_an_item_is_no_success(side):
    one = await side("one", lambda home: server_filesystem(home / "root", history={"item": 2000}))
    (one.home / "root/plan.md").write_text("a\n")
    await one.command("export")
    (one.home / "root/plan.md").write_text("a\n" * 2000)
    assert "exceed `history.item`" in await one.command("export", status=1)
    (one.home / "root/plan.md").unlink()
    (one.home / "root/plan.md").symlink_to("plan.md")
    assert "left: plan.md: " in await one.command("export", status=1)
    assert (one.checkout / "items/plan.md").read_text() == "a\n"


async def test_an_export_keeps_a_line_that_was_added_by_hand(side):
    one = await side("one", some_files)
    (one.home / "root/plan.md").write_text("a\n")
    await one.command("export")
    (one.checkout / "items/file.md").write_text("b\n")
    with (one.checkout / "manifest.jsonl").open("a") as manifest:
        manifest.write('{"key": "key.md", "file": "items/file.md"}\n')
    await one.command("export")
    await one.command("import", "--yes")
    assert sorted(each.name for each in (one.home / "root").iterdir()) == ["key.md", "plan.md"]


async def test_nothing_is_imported_from_a_pull_that_stopped_halfway(side):
    one = await side("one", a_graph)
    save_graph(one.home, [entity("ann", "a"), entity("bo", "b")])
    await one.command("export", "--git")
    await one.git("switch", "--create", "theirs")
    (one.checkout / "items/bo.json").write_text(json.dumps(entity("bo", "theirs")))
    await one.git("commit", "--all", "--message", "Edit bo")
    await one.git("switch", "main")
    await correct(one.gateway.bob, ["bo"], "delete_entities", entityNames=["bo"])
    await one.add("ann", "ours")
    await one.command("export", "--git")
    held = graph(one.home)
    for how in ("rebase", "merge"):
        await one.git(how, "theirs", status=1)  # No file holds a marker.
        assert "see `git status`" in await one.command("import", "--yes", status=1)
        await one.git(how, "--abort")
    assert graph(one.home) == held


async def test_an_export_goes_neither_into_its_store_nor_back_in_time(side):
    one = await side("one", lambda home: server_filesystem(home / "notes", **KEPT))
    (note := one.home / "notes/plan.md").write_text("Monday")
    said = await one.command("export", directory=note.with_name("backup"), status=1)
    assert "among the store's own files" in said and not note.with_name("backup").exists()
    await one.command("export", directory=(hidden := note.with_name(".backup")))
    assert "--at would undo it" in await one.command(
        "export", "--at", "1h", directory=hidden, status=1
    )
    assert (hidden / "items/plan.md").read_text() == "Monday"
