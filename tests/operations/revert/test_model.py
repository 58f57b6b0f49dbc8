"""Random writes by a runaway and by others, then one revert, checked against a plain model.

In the model an item is a list of facts, or None. Each fact is written once, and has an author.
"""

import random
from itertools import count

import pytest

from tests.support.gateways import server_memory
from tests.support.operator import correct, entity, graph, put, revert


class Notes:
    def __init__(self, backend, _):
        self.settings, self._notes = backend.store(history={}), backend.notes

    async def write(self, agent, name, _, facts):
        reply = await put(agent, name, None if facts is None else "".join(f"{f}\n" for f in facts))
        assert reply.outcome == "applied"

    def read(self):
        return {name: text.split() for name, text in self._notes.items()}


class Entities:
    def __init__(self, _, directory):
        self.settings, self._directory = server_memory(directory, history={}), directory

    async def write(self, agent, name, old, new):
        if old is None:
            await agent.call("create_entities", entities=[entity(name, *new)])
        elif new is None:
            await correct(agent, [name], "delete_entities", entityNames=[name])
        elif added := [fact for fact in new if fact not in old]:
            observations = [{"entityName": name, "contents": added}]
            await agent.call("add_observations", observations=observations)
        else:
            deletions = [{"entityName": name, "observations": [*set(old) - set(new)]}]
            await correct(agent, [name], "delete_observations", deletions=deletions)

    def read(self):
        return {name: facts for name, (_, facts) in graph(self._directory)[0].items()}


def next_state(rng, facts, fresh):
    if facts is None:
        return [fresh(), fresh(), fresh()]
    at, luck = rng.randint(0, len(facts)), rng.random()
    if luck < 0.12:
        return None
    if luck < 0.5 and at < len(facts):
        return facts[:at] + facts[at + 1 :]
    return [*facts[:at], fresh(), *facts[at:]]


@pytest.mark.parametrize(("kind", "items"), [(Notes, 60), (Entities, 24)])
async def test_a_revert_leaves_what_the_others_alone_would_have(
    serve, backend, tmp_path, kind, items
):
    store, rng, numbers = kind(backend, tmp_path), random.Random(13), count()
    gateway = await serve(store.settings)
    stories = {}
    for name in map(str, range(items)):
        facts, stories[name] = None, []
        for step in range(rng.randint(2, 7)):
            who = "bob" if rng.random() < (0.5 if step else 0.15) else "alice"
            new = next_state(rng, facts, lambda who=who: f"{who}{next(numbers)}")
            await store.write(gateway.agent(who), name, facts, new)
            stories[name].append((who, facts, facts := new))

    result = await revert(gateway)
    held, whole = store.read(), 0
    left = {item["key"] for item in result["items"] if item["state"] == "left"}
    for name, story in stories.items():
        theirs = [(set(old or ()), set(new or ())) for who, old, new in story if who == "alice"]
        added = set().union(*(new - old for old, new in theirs))
        removed = set().union(*(old - new for old, new in theirs))
        now, damaged = set(held.get(name, ())), set(story[-1][2] or ())
        assert added & damaged <= now and not removed & now, story
        if story[-1][0] == "alice" and story[-1][2] is None:
            assert name not in held, story
        if name not in left:
            assert now == added - removed, story
            whole += 1
        writers = [who for who, _, _ in story]
        if writers == sorted(writers):  # Nobody wrote after him.
            good = story[writers.count("alice") - 1][2] if "alice" in writers else None
            assert name not in left and (name in held) == (good is not None), story
            assert kind is Entities or held.get(name) == good, story
    assert whole > items / 2 and result["restored"] > items / 3

    assert (await revert(gateway))["restored"] == 0
    assert store.read() == held
