"""A scan reports only what is so: beside busy writers, on replicas, and with a broken server."""

import asyncio
import json
import random

import pytest

from gateway.config.settings import History
from gateway.packs.scan import Scan
from gateway.stores.scan import state
from gateway.stores.scan.reach import Reach
from gateway.stores.scan.reading import ScanFailed
from tests.stores.scan.scanning import KEPT, drifts, save_graph, scanned
from tests.support.backend import result
from tests.support.gateways import server_filesystem, server_memory
from tests.support.operator import entity, put, relation, revisions
from tests.support.processes import eventually

# The demo's notes, in two pages.
PAGED = {
    "extends": "demo",
    "scan": {
        "pages": [
            {
                "tool": "list_notes",
                "items": [
                    {
                        "records": "data.names",
                        "when": '(record >= "m") == has(page.second)',
                        "target": '{"key": record}',
                    }
                ],
                "next": '[{"second": true}]',
            }
        ]
    },
}


async def change_graph(agent, chance, _):
    name, other = (f"e{chance.randrange(5)}" for _ in range(2))
    seen = {"if_match": revisions(await agent.call("open_nodes", names=[name]))}
    tool, arguments = chance.choice(
        [
            ("create_entities", {"entities": [entity(name, "new")]}),
            ("create_relations", {"relations": [relation(name, other)]}),
            ("delete_entities", {"entityNames": [name], **seen}),
            ("add_observations", {"observations": [{"entityName": name, "contents": [other]}]}),
        ]
    )
    return await agent.call(tool, **arguments)


async def change_files(agent, chance, root):
    path, other = (str(root / f"{chance.randrange(6)}.md") for _ in range(2))
    read = await agent.call("read_file", path=path)
    seen = {"if_match": revisions(read)} if revisions(read) else {}
    if seen and chance.random() < 0.3:
        return await agent.call("move_file", source=path, destination=other, **seen)
    return await agent.call("write_file", path=path, content=str(chance.randrange(3)), **seen)


async def change_notes(agent, chance, _):
    return await put(agent, chance.choice("abyz"), chance.choice(["1", "2", None]))


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("rounds", [12, pytest.param(1000, marks=pytest.mark.heavy)])
@pytest.mark.parametrize("kind", ["graph", "files", "notes"])
async def test_no_write_of_eight_busy_agents_is_taken_for_drift(
    serve, backend, tmp_path, kind, rounds
):
    root = tmp_path / "root"
    store, change = {
        "graph": (server_memory(tmp_path, **KEPT), change_graph),
        "files": (server_filesystem(root, **KEPT), change_files),
        "notes": (backend.store(policy=PAGED, **KEPT), change_notes),  # read with no lock
    }[kind]
    gateway, applied, going = await serve(store), [], True

    async def keep_writing(number):
        agent, chance = gateway.agent(f"agent{number}"), random.Random(number)
        while going:
            if (await change(agent, chance, root)).outcome == "applied":
                applied.append(number)

    writers = asyncio.gather(*map(keep_writing, range(8)))
    done = 0
    try:
        while (done := done + 1) <= rounds or len(applied) < rounds:
            assert await scanned(gateway) == (0, 0, 0, 0)
    finally:
        going = False
        await writers
    assert await drifts(gateway) == []


async def test_a_write_that_is_committed_as_a_scan_starts_is_no_baseline(
    serve, backend, monkeypatch
):
    gateway = await serve(backend.store(policy=PAGED, **KEPT))
    await scanned(gateway)
    await put(gateway.alice, "a", "1")

    async def before_that_commit(*_):
        return {}

    monkeypatch.setattr(state, "newest_revisions", before_that_commit)
    assert await scanned(gateway) == (0, 0, 0, 0)
    assert await gateway.outcomes() == ["applied"]


async def test_a_server_that_lists_nothing_has_lost_nothing(serve, backend):
    backend.notes.update(a="1", b="2", z="3")
    gateway = await serve(backend.store(policy=PAGED, **KEPT))
    assert await scanned(gateway) == (3, 0, 0, 0)
    del backend.notes["z"]
    for broken in (result({"names": []}), result({"oops": 1})):
        backend.always["list_notes"] = lambda _, broken=broken: broken
        with pytest.raises(ScanFailed):
            await scanned(gateway)
        [last] = (await gateway.api("scans"))["stores"]
        assert "took nothing that it missed for deleted" in last["problem"]
    assert await drifts(gateway) == []
    del backend.always["list_notes"]
    assert await scanned(gateway) == (0, 0, 0, 1)
    [last] = (await gateway.api("scans"))["stores"]
    assert (last["items"], last["problem"], last["loss"]) == (2, None, None)


async def test_replicas_record_a_loss_once_and_tell_each_agent_once(serve, backend, shared_redis):
    backend.notes.update(a="1", b="2", z="3")
    store = backend.store(policy=PAGED, history={"scan": "1h"})
    one, two = [await serve(dict(store), ledger={"url": shared_redis.url}) for _ in range(2)]
    await asyncio.gather(scanned(one), scanned(two))
    backend.notes.clear()
    await asyncio.gather(scanned(one), scanned(two))
    assert await one.outcomes() == ["baseline", "drift"]

    async def told():
        return "lost 3 of its 3 items" in json.dumps((await one.alice.call("list_notes")).result)

    await eventually(told)
    assert "lost" not in json.dumps((await two.alice.call("list_notes")).result)
    await eventually(lambda: two.service.runtime.commons.losses)


async def test_a_private_store_is_scanned_while_it_is_awake(serve, tmp_path):
    (tmp_path / "alice").mkdir()
    save_graph(tmp_path / "alice", [entity("ann", "a")])
    store = server_memory(tmp_path / "{principal}", per_principal=True, history={"scan": "1h"})
    gateway = await serve(store)
    await gateway.alice.call("read_graph")
    await eventually(gateway.journal)
    save_graph(tmp_path / "alice", [entity("ann", "by hand")])
    await eventually(lambda: drifts(gateway))
    assert {each["store"] for each in await gateway.journal()} == {"team/alice"}


@pytest.mark.parametrize(
    ("include", "taken", "entered"),
    [
        (None, ["a.md", "notes/b.md"], ["notes/", "src/"]),
        (["notes/*"], ["notes/b.md", "notes/c.png"], ["notes/"]),
        ([".claude/*.md", "a.md"], ["a.md", ".claude/d.md"], [".claude/"]),
    ],
)
def test_include_narrows_the_walk_and_may_name_a_hidden_folder(include, taken, entered):
    reach = Reach(History(include=include), Scan(**PAGED["scan"], include=["*.md"], skip=[".*"]))
    keys = ["a.md", "notes/b.md", "notes/c.png", ".claude/d.md", "notes/.trash/e.md"]
    assert [*filter(reach.takes, keys)] == taken
    assert [*filter(reach.enters, ["notes/", "src/", ".claude/", "notes/.trash/"])] == entered
