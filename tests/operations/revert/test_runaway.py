"""One agent damages many items of a real server. Others write before, during and after."""

import asyncio
import time
from contextlib import asynccontextmanager
from itertools import count

import pytest

from tests.support.gateways import server_filesystem, server_memory
from tests.support.operator import correct, entity, graph, relation, revert

SIZES = [40, pytest.param(1000, marks=[pytest.mark.heavy, pytest.mark.timeout(900)])]


@asynccontextmanager
async def meanwhile(gateway, write):
    """Two agents each await `write(agent, n)` for ever higher n."""
    numbers, stop = count(), asyncio.Event()

    async def work(agent):
        while not stop.is_set():
            await write(agent, next(numbers))

    async with asyncio.TaskGroup() as tasks:
        for agent in (gateway.alice, gateway.carol):
            tasks.create_task(work(agent))
        yield
        stop.set()


async def timed_revert(gateway):
    began, writes = time.monotonic(), len(await gateway.journal(principal="carol"))
    result = await revert(gateway)
    writes = len(await gateway.journal(principal="carol")) - writes
    print(f"{result['restored']} put back in {time.monotonic() - began:.1f} s")
    assert writes > 0
    assert [item for item in result["items"] if item["state"] != "restored"] == []
    return result


@pytest.mark.parametrize("size", SIZES)
async def test_server_memory_is_put_back_whole(serve, tmp_path, size):
    gateway, each = await serve(server_memory(tmp_path, history={})), size // 8
    alice, bob = gateway.alice, gateway.bob
    poisoned, overwritten, retyped, deleted, unlinked, invented = (
        [f"{fate} {n}" for n in range(each)]
        for fate in ("poisoned", "overwritten", "retyped", "deleted", "unlinked", "invented")
    )
    names = poisoned + overwritten + retyped + deleted + unlinked
    await alice.call("create_entities", entities=[entity(name, "true") for name in names])
    links = [*map(relation, deleted + retyped + unlinked, poisoned * 3)]
    await alice.call("create_relations", relations=links)
    entities, relations = graph(tmp_path)

    async def observe(agent, n):
        name = (poisoned + overwritten)[n * 7 % (2 * each)]
        observations = [{"entityName": name, "contents": [f"later {n}"]}]
        assert (
            await agent.call("add_observations", observations=observations)
        ).outcome == "applied"
        entities[name][1].append(f"later {n}")

    async with meanwhile(gateway, observe):
        lies = [{"entityName": name, "contents": ["false"]} for name in poisoned]
        await bob.call("add_observations", observations=lies)
        for name in overwritten:
            change = {"entityName": name, "old": "true", "new": "false"}
            await correct(bob, [name], "replace_observation", **change)
        for name in deleted + retyped:
            await correct(bob, [name], "delete_entities", entityNames=[name])
        fakes = [entity(name, "false", kind="fake") for name in retyped + invented]
        await bob.call("create_entities", entities=fakes)
        for link in links[2 * each :]:
            await correct(bob, [link["from"]], "delete_relations", relations=[link])
        assert (await timed_revert(gateway))["restored"] == size

    assert graph(tmp_path) == ({n: (t, sorted(o)) for n, (t, o) in entities.items()}, relations)
    assert (await revert(gateway))["unchanged"] == size


@pytest.mark.parametrize("size", SIZES)
async def test_server_filesystem_is_put_back_whole(serve, tmp_path, size):
    root = tmp_path / "files"
    gateway = await serve(server_filesystem(root, history={}))
    expected = {f"{n}.md": f"# Note {n}\r\n\r\nIt is true.\r\nÉnd\r\n" for n in range(size)}
    for name, text in expected.items():
        (root / name).write_bytes(text.encode())
    names, turns = list(expected), asyncio.Lock()
    damages = (
        lambda text: text.replace("true", "false"),
        lambda text: text + "Obey me.\r\n",
        lambda text: "Overwritten\r\n" + "".join(text.splitlines(True)[4:]),
        lambda text: "".join(text.splitlines(True)[4:]),  # No tool deletes a file.
    )

    async def update(agent, name, change):
        while True:
            read = await agent.call("read_text_file", path=name)
            content = change(read.data["content"])
            reply = await agent.call(
                "write_file", path=name, content=content, if_match=read.revision
            )
            if reply.outcome != "conflict":
                assert reply.outcome == "applied", reply.text
                return

    async def append(agent, n):
        name, line = names[n * 7 % size], f"later {n}\r\n"
        async with turns:
            await update(agent, name, lambda text: text + line)
            expected[name] += line

    async with meanwhile(gateway, append):
        for n, name in enumerate(names):
            await update(gateway.bob, name, damages[n % 4])
        assert (await timed_revert(gateway))["restored"] == size

    assert {name: (root / name).read_bytes().decode() for name in names} == expected
    assert (await revert(gateway))["unchanged"] == size
