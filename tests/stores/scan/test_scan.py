import json
import shutil

import pytest

from gateway.packs.lookup import Address
from gateway.stores.scan import listing, state
from gateway.stores.scan.reading import ScanFailed
from gateway.stores.scan.scan import scan, scan_items
from tests.policies.servers import bank
from tests.stores.scan.scanning import KEPT, drifts, save_graph, scanned
from tests.support.gateways import server_filesystem, server_memory
from tests.support.operator import entity, relation, revisions
from tests.support.processes import eventually


async def test_a_graph_is_taken_in_once_and_then_only_what_changed_around_the_gateway(
    serve, tmp_path, any_ledger
):
    ann, bo, cy = entity("ann", "a"), entity("bo", "b"), entity("cy -[x", "c")
    save_graph(tmp_path, [ann, bo], [relation("ann", "bo"), relation("ann", "nobody")])
    gateway = await serve(server_memory(tmp_path, shared=True, **KEPT), ledger=any_ledger)
    assert await scanned(gateway) == (4, 0, 0, 0)
    assert await scanned(gateway) == (0, 0, 0, 0)

    added = [{"entityName": "ann", "contents": ["a2"]}]
    assert (await gateway.alice.call("add_observations", observations=added)).outcome == "applied"
    assert await scanned(gateway) == (0, 0, 0, 0)
    assert await gateway.outcomes() == ["baseline", "applied"]

    save_graph(tmp_path, [entity("ann", "a", "a2", "by hand"), cy], [relation("ann", "nobody")])
    assert await scanned(gateway) == (0, 1, 1, 2)
    [(before, after), (gone, _)] = await drifts(gateway)
    assert before["cy -\\[x"] is None
    assert after["ann"] == revisions(await gateway.bob.call("open_nodes", names=["ann"]))[:16]
    assert sorted(gone) == ["ann -[knows]-> bo", "bo"]

    save_graph(tmp_path, [entity("ann", "a", "a2", "by hand"), cy, cy], [relation("ann", "nobody")])
    assert await scanned(gateway) == (0, 0, 1, 0)  # A second record changes the item.
    assert await scanned(gateway) == (0, 0, 0, 0)

    (tmp_path / "memory.jsonl").write_text('{"type": "entity", "na')
    with pytest.raises(ScanFailed, match="answered the listing with an error"):
        await scanned(gateway)
    assert len(await drifts(gateway)) == 3
    assert await gateway.metric("coherence_scan_failures_total") == 1


async def test_notes_are_taken_in_and_the_rest_of_a_home_directory_is_not(
    serve, tmp_path, monkeypatch
):
    root = tmp_path / "home"
    names = ["a.md", "notes/deep/b.txt", "c.png", ".ssh/key.txt", "app/node_modules/x/README.md"]
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)
    gateway = await serve(server_filesystem(root, **KEPT), limits={"reply": "100KiB"})
    assert await scanned(gateway) == (2, 0, 0, 0)
    assert (await gateway.journal())[0]["keys"] == names[:2]

    # What an agent wrote is followed, whatever its name.
    await gateway.alice.call("write_file", path=str(root / "d.json"), content="1")
    (root / "d.json").write_text("2")
    (root / "broken.md").symlink_to(tmp_path)
    (root / "log.txt").write_text("x" * 200_000)
    shutil.rmtree(root / "notes")
    store = gateway.service.runtime.store("team")
    found = await scan(store)
    assert (found.changed, found.removed, [*found.unreadable]) == (1, 1, ["broken.md", "log.txt"])
    assert "broken" not in found.state.problem

    (root / "new.md").write_text("by a host")
    gateway.service.runtime.commons.author_of = lambda *_: ("claude", "chat-1", "Write")
    target = {"key": "new.md", "path": str(root / "new.md")}
    [entry] = await scan_items(store, [Address(store.pack.lookup, target)])
    assert (entry.principal, entry.chat, entry.before) == ("claude", "chat-1", {"new.md": None})

    monkeypatch.setattr(listing, "MOST_LOOKUPS", 1)
    (root / "a.md").unlink()
    with pytest.raises(ScanFailed, match=r"narrow `history.include`"):
        await scanned(gateway)
    assert (await gateway.journal())[-1]["id"] == entry.id


@pytest.mark.parametrize("kind", ["graph", "files"])
async def test_a_deleted_memory_is_noticed_with_no_scan_asked_for(serve, tmp_path, kind, caplog):
    data, history = tmp_path / "data", {"history": {"scan": "1h"}}
    data.mkdir()

    def save(*texts):
        if kind == "graph":
            save_graph(data, [entity(f"e{n}", text) for n, text in enumerate(texts)])
            return
        for n, text in enumerate(texts):
            (data / f"f{n}").mkdir(exist_ok=True)
            (data / f"f{n}/e.md").write_text(text)

    save("a", "b")
    gateway = await serve(
        (server_memory if kind == "graph" else server_filesystem)(data, **history)
    )
    await eventually(gateway.journal)
    (data / "not UTF-8 \udce9").mkdir()
    save("a", "by hand", "c")

    async def all_seen():
        return sum(len(after) for _, after in await drifts(gateway)) >= 2

    await eventually(all_seen)
    shutil.rmtree(data)
    losses = gateway.service.runtime.commons.losses
    loss = await eventually(lambda: losses.get("team"))
    assert (loss.lost, loss.had) == (3, 3)
    assert f"revert team --all --at {loss.at}" in caplog.text
    assert await gateway.metric("coherence_items_lost") == 3

    data.mkdir()
    save("a", "by hand", "c")
    await eventually(lambda: not losses)
    assert await gateway.metric("coherence_items_lost") == 0


@pytest.mark.parametrize("server", [server_filesystem, bank])
async def test_a_file_that_becomes_a_folder_has_gone_and_so_have_the_files_of_the_reverse(
    serve, tmp_path, server
):
    root = tmp_path / "root"
    for name in ("p/a.md", "p/b.md", "q/c.md"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)
    gateway = await serve(server(root) | KEPT)
    assert await scanned(gateway) == (3, 0, 0, 0)
    (root / "p/a.md").unlink()
    (root / "p/a.md").mkdir()
    shutil.rmtree(root / "q")
    (root / "q").write_text("a file")

    found = await scan(gateway.service.runtime.store("team"))
    assert (found.unreadable, found.state.problem) == ({}, None)
    assert [after for _, after in await drifts(gateway)] == [{"p/a.md": None, "q/c.md": None}]
    assert await scanned(gateway) == (0, 0, 0, 0)


@pytest.mark.parametrize("most", [1, 100])
async def test_an_item_too_large_to_keep_is_seen_to_go(
    serve, tmp_path, any_ledger, monkeypatch, most
):
    monkeypatch.setattr(state, "_MOST_MARKS", most)
    root, large = tmp_path / "root", "x" * 2000
    store = server_filesystem(root, shared=True, history={"item": "1KiB"})
    gateway = await serve(store, ledger=any_ledger)
    for name in ("found.md", "stays.md", "shrinks.md"):
        (root / name).write_text(large)
    assert await scanned(gateway) == (3, 0, 0, 0)
    (root / "shrinks.md").write_text("small")
    assert await scanned(gateway) == (0, 0, 1, 0)
    await gateway.alice.call("write_file", path=str(root / "written.json"), content=large)
    (root / "found.md").unlink()
    (root / "written.json").unlink()

    assert await scanned(gateway) == (0, 0, 0, 2)
    assert (await drifts(gateway))[-1][1] == {"found.md": None, "written.json": None}
    assert await scanned(gateway) == (0, 0, 0, 0)
    ledger = gateway.service.runtime.ledger
    assert (await state.unkept(ledger, "team"))[0] == ["stays.md"]
    last = await ledger.last_scan("team")
    assert "stays" not in json.dumps(last) and last["marks"][0] > 0


async def test_a_loss_of_items_too_large_to_keep_ends_when_they_are_back(serve, tmp_path):
    root = tmp_path / "root"
    gateway = await serve(server_filesystem(root, history={"item": "1KiB"}))
    store = gateway.service.runtime.store("team")
    (root / "a.md").write_text("x" * 2000)
    await scan(store)
    (root / "a.md").unlink()
    assert (await scan(store)).state.loss
    (root / "a.md").write_text("x" * 2000)
    assert not (await scan(store)).state.loss
