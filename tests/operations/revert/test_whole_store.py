"""`revert --all` brings a whole store back, and `blame` and `show` read what scans found."""

import asyncio
import json
import shlex
import shutil
import time
from types import SimpleNamespace

import pytest

from gateway.cli.look import blame, scan
from gateway.cli.repair import revert
from gateway.failure import Failure
from gateway.ledger.journal import timestamp
from tests.cli.commands import invoke
from tests.stores.scan.scanning import save_graph
from tests.support import operator
from tests.support.gateways import server_filesystem, server_memory, write_config
from tests.support.operator import entity, graph, relation

SCANNED = {"scan": "1h", "watch": []}


async def run(gateway, command, *arguments):
    return await invoke(command, "-c", gateway.config, *arguments)


async def scanned(gateway):
    """Scan now, and return a moment that lies after that and before all else."""
    await run(gateway, scan, "team")
    await asyncio.sleep(0.003)
    moment = timestamp(time.time() * 1000)
    await asyncio.sleep(0.003)
    return moment


async def authors(gateway, key):
    lines = json.loads((await run(gateway, blame, "team", key, "--json"))[1])["lines"]
    return {line["value"]: [e["author"] for e in (line, *line.get("again", ()))] for line in lines}


async def test_a_graph_that_was_deleted_comes_back_and_that_can_be_undone(serve, tmp_path):
    data = tmp_path / "memory.jsonl"
    records = [{"type": "entity"} | entity(f"e{n}", "old") for n in range(30)]
    records += [{"type": "relation"} | relation(f"e{n}", "e0") for n in range(1, 10)]
    data.write_text("\n".join(map(json.dumps, records)))
    gateway = await serve(server_memory(tmp_path, history=SCANNED))
    await scanned(gateway)
    for agent in (gateway.alice, gateway.bob):
        await agent.call(
            "add_observations", observations=[{"entityName": "e0", "contents": ["new"]}]
        )
    data.write_text(data.read_text().replace('"new"', '"new","by hand"'))
    then, good = await scanned(gateway), graph(tmp_path)
    data.unlink()
    await gateway.bob.call("create_entities", entities=[entity("late"), entity("e1", "fake")])
    await gateway.bob.call("create_relations", relations=[relation("late", "e1")])
    damaged = graph(tmp_path)

    status, printed = await run(gateway, revert, "team", "--all", "--at", then, "--yes")
    assert status == 0 and printed.endswith("41 put back, 0 with nothing to undo, 0 left.\n")
    assert graph(tmp_path) == good
    before = ["before the gateway"]
    later = {"new": ["alice", "bob"], "by hand": ["outside"]}
    assert await authors(gateway, "e0") == dict.fromkeys(("e0", "person", "old"), before) | later
    assert "as it was" in (await run(gateway, revert, "team", "--all", "--at", then, "--yes"))[1]

    [undo] = (line for line in printed.splitlines() if line.startswith("To undo this: revert "))
    assert (await run(gateway, revert, *shlex.split(undo)[4:], "--yes"))[0] == 0
    assert graph(tmp_path) == damaged

    status, printed = await run(gateway, revert, "team", "--all", "--at", "1h", "--dry-run")
    assert status == 1 and "not seen: the whole store is known only from its first scan" in printed


async def test_a_folder_that_was_deleted_comes_back_but_for_what_changed_since_the_preview(
    serve, tmp_path, capsys
):
    root = tmp_path / "files"
    store = server_filesystem(root, history=SCANNED)
    files = {"a.md": "# A\r\nold\r\n", "deep/er/b.md": "b\n", "c.md": "c\n"}
    (root / "deep/er").mkdir(parents=True)
    for name, text in files.items():
        (root / name).write_bytes(text.encode())
    gateway = await serve(store)
    then = await scanned(gateway)

    item = json.loads((await run(gateway, blame, "team", "a.md", "--json"))[1])
    assert item["entry"]["time"] <= item["asOf"] < then
    _, printed = await run(gateway, blame, "team", "a.md")
    assert [line.split("  ")[0] for line in printed.splitlines()[1:]] == ["before the gateway"] * 2
    assert f"as of {item['asOf']}" in capsys.readouterr().err

    shutil.rmtree(root)
    preview = await operator.revert(gateway, all=True, at=then, dryRun=True)
    with pytest.raises(Failure, match="was absent as of"):
        await run(gateway, blame, "team", "a.md")
    root.mkdir()
    (root / "c.md").write_text("typed since\n")
    result = await operator.revert(gateway, **preview["selection"])
    assert (preview["pending"], result["restored"], result["left"]) == (3, 2, 1)
    held = {name: (root / name).read_bytes().decode() for name in files}
    assert held == files | {"c.md": "typed since\n"}


async def test_a_folder_without_which_its_server_cannot_start_comes_back(tmp_path):
    root = tmp_path / "files"
    config = write_config(
        tmp_path / "gateway.yaml", {"team": server_filesystem(root, history=SCANNED)}
    )
    (root / "a.md").write_text("a\n")
    then = await scanned(idle := SimpleNamespace(config=config))
    shutil.rmtree(root)
    assert (await run(idle, revert, "team", "--all", "--at", then, "--yes"))[0] == 0
    assert (root / "a.md").read_text() == "a\n"


async def test_what_no_scan_follows_is_not_said_to_be_as_it_was(serve, tmp_path):
    root = tmp_path / "files"
    gateway = await serve(server_filesystem(root, history=SCANNED | {"item": "1KiB"}))
    for name, text in {"a.md": "a", "large.md": "x" * 2000, "b.txt": "b", "c.txt": "c"}.items():
        (root / name).write_text(text)
    then = await scanned(gateway)
    store = gateway.service.runtime.store("team")
    narrowed = store.settings.history.model_copy(update={"include": ["*.md"]})
    store.settings = store.settings.model_copy(update={"history": narrowed})
    (root / "large.md").unlink()
    (root / "b.txt").write_text("by hand")

    result = await operator.revert(gateway, all=True, at=then)
    left = {each["key"]: each["reason"] for each in result["items"] if each["state"] == "left"}
    assert left.keys() == {"large.md", "b.txt"}
    assert "not kept" in left["large.md"] and "history.include" in left["b.txt"]
    assert (root / "b.txt").read_text() == "by hand"


async def test_a_large_item_that_no_scan_can_look_up_is_named_as_left(serve, tmp_path):
    save_graph(tmp_path, [entity("ann"), entity("bo"), entity("large", "x" * 2000)])
    gateway = await serve(server_memory(tmp_path, history=SCANNED | {"item": "1KiB"}))
    then = await scanned(gateway)
    save_graph(tmp_path, [entity("ann"), entity("bo")])

    [left] = (await operator.revert(gateway, all=True, at=then))["items"]
    assert (left["key"], left["state"]) == ("large", "left") and "history.item" in left["reason"]
