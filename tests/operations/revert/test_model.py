"""Random writes by a runaway and by others, then one revert, judged by the stories' own oracles.

measure.py runs the same stories by the ten thousand.
"""

import asyncio
import random

import pytest

from tests.operations.revert import measure
from tests.operations.revert.graph_stories import GraphStory
from tests.operations.revert.text_stories import TextStory
from tests.support.gateways import server_filesystem, server_memory
from tests.support.operator import correct, entity, graph, put, revert, revisions

HEAVY = [pytest.mark.heavy, pytest.mark.timeout(900)]


async def test_no_revert_reports_success_over_a_wrong_result_and_few_right_ones_are_lost():
    told = measure.stories(300)
    judged = measure.verdicts(told, await measure.by_today(told))
    released = measure.verdicts(told, await asyncio.to_thread(measure.by_the_release, told))
    assert "wrong" not in judged
    assert released.count("wrong") > 10  # So the oracle does find faults.
    assert measure.share(judged, released) >= 0.94  # So few stories stray from the whole's share.


class Notes:
    """The demo's server, which can delete. A rename is two writes."""

    def __init__(self, backend, _):
        self.settings, self.held = backend.store(history={}), lambda: dict(backend.notes)

    async def write(self, agent, name, text):
        assert (await put(agent, name, text)).outcome == "applied"

    async def rename(self, agent, name, to):
        await self.write(agent, to, self.held()[name])
        await self.write(agent, name, None)


class Files:
    def __init__(self, _, directory):
        self._root = directory / "files"
        self.settings = server_filesystem(self._root, history={})

    def held(self):
        return {file.name: file.read_bytes().decode() for file in self._root.iterdir()}

    async def _call(self, agent, name, tool, **arguments):
        seen = revisions(await agent.call("read_text_file", path=name))
        reply = await agent.call(tool, **arguments, **({"if_match": seen} if seen else {}))
        assert reply.outcome == "applied", reply.text

    async def write(self, agent, name, text):
        await self._call(agent, name, "write_file", path=name, content=text)

    async def rename(self, agent, name, to):
        await self._call(agent, name, "move_file", source=name, destination=to)


def states(result):
    """By key, whether the revert reported success."""
    left = {item["key"] for item in result["items"] if item["state"] == "left"}
    return {item["key"]: item["key"] not in left for item in result["items"]}


@pytest.mark.parametrize(("kind", "count"), [(Notes, 30), pytest.param(Files, 300, marks=HEAVY)])
async def test_stories_of_texts_with_renames_are_reverted_rightly_or_left(
    serve, backend, tmp_path, kind, count
):
    store, rng = kind(backend, tmp_path), random.Random(7)
    gateway = await serve(store.settings)
    told = {f"{n}.md": TextStory(random.Random(10**6 + n)) for n in range(count)}
    renamed = {}
    for name, story in told.items():
        for who, text in zip(story.writers, story.versions, strict=True):
            await store.write(gateway.agent("carol" if who == "first" else who), name, text)
        if rng.random() < 0.25 and " of team " in story.versions[-1]:
            renamed[name] = who = rng.choice(["alice", "bob", "bob"])
            await store.rename(gateway.agent(who), name, f"new {name}")
            if who == "bob" and rng.random() < 0.4:
                await store.write(gateway.alice, name, "- hers\n")
                renamed[name] = "both"
    damaged = store.held()

    succeeded, held = states(await revert(gateway)), store.held()
    for name, story in told.items():
        new = f"new {name}"
        if renamed.get(name) == "alice":
            assert held[new] == damaged[new] and name not in held, name
            assert not succeeded[name] or not story.fault(held[new]), name
        elif renamed.get(name) == "both":
            assert (held[name], held[new]) == (damaged[name], damaged[new]), name
            assert not succeeded[name] and not succeeded[new], name
        elif succeeded[name]:
            assert not story.fault(held[name]) and not held.get(new), name
        elif name in renamed:
            assert held[new] == damaged[new] and name not in held, name
    assert {*renamed.values()} == {"alice", "bob", "both"}
    assert sum(succeeded[name] for name in told) > count / 3

    assert (await revert(gateway))["restored"] == 0
    assert store.held() == held


@pytest.mark.parametrize("count", [12, pytest.param(300, marks=HEAVY)])
async def test_stories_of_entities_are_reverted_rightly_or_left(serve, tmp_path, count):
    gateway = await serve(server_memory(tmp_path, history={}))
    told = {str(n): GraphStory(random.Random(10**6 + n)) for n in range(count)}

    async def tell(name, story):
        first = entity(name, *story.versions[0]["observations"], kind="thing")
        await gateway.carol.call("create_entities", entities=[first])
        for who, (adds, removes) in zip(story.writers[1:], story.calls, strict=True):
            agent, named = gateway.agent(who), {"entityName": name}
            if adds and removes:
                change = {"old": removes[0], "new": adds[0]}
                await correct(agent, [name], "replace_observation", **named, **change)
            elif adds:
                await agent.call("add_observations", observations=[named | {"contents": adds}])
            else:
                deletions = [named | {"observations": removes}]
                await correct(agent, [name], "delete_observations", deletions=deletions)

    await asyncio.gather(*(tell(name, story) for name, story in told.items()))
    succeeded, (held, _) = states(await revert(gateway)), graph(tmp_path)
    for name, (kind, observations) in held.items():
        result = {"entityType": kind, "observations": observations}
        assert not succeeded[name] or not told[name].fault(result), name
    assert held.keys() == told.keys() and sum(succeeded.values()) > count / 2
    assert (await revert(gateway))["restored"] == 0 and graph(tmp_path)[0] == held
