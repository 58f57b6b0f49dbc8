"""What a caller without `read` hears does not depend on content that it did not write."""

import json
import random
import re

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.support.backend import failure
from tests.support.gateways import server_filesystem, server_memory, token

ACCESS = [{"who": ["*"], "may": ["add", "correct"]}, {"who": ["bob"], "may": ["read"]}]
PINS = ["pin: 1234", "pin: 1987"]  # Bob writes one of these in each of two worlds.
GUESSES = [*PINS, "pin: 1", "pin: 12", "pin: 19", "own 1", "own 2"]
OWN = "own 1\n\nown 2\n"


class Files:
    def create(self, name):
        return "write_file", {"path": name, "content": OWN}

    def hide(self, name, pin):
        return "write_file", {"path": name, "content": f"{OWN}{pin}\n"}

    def guess(self, rng, name):
        old, new = rng.choices(GUESSES, k=2)
        if rng.random() < 0.6:
            return "edit_file", {"path": name, "edits": [{"oldText": old, "newText": new}]}
        return "write_file", {"path": name, "content": rng.choice([f"{OWN}{new}\n", new + OWN])}


class Graph:
    def create(self, name, *more):
        entity = {"name": name, "entityType": "t", "observations": ["own 1", *more]}
        return "create_entities", {"entities": [entity]}

    def hide(self, name, pin):
        return "add_observations", {"observations": [{"entityName": name, "contents": [pin]}]}

    def guess(self, rng, name):
        old, new = rng.choice(GUESSES), rng.choice([*PINS, "own 2"])
        tool, batch = self.create(name, new)
        other = self.create(f"{name} {rng.random()}")[1]["entities"]
        return rng.choice(
            [
                self.hide(name, new),
                self.hide(name, new),
                (tool, {"entities": batch["entities"] + other}),
                (
                    "delete_observations",
                    {"deletions": [{"entityName": name, "observations": [old]}]},
                ),
                ("replace_observation", {"entityName": name, "old": old, "new": new}),
            ]
        )


async def heard(gateway, server, seed, world):
    """All that Alice is sent, without the item's name, revisions of her own writes and ids."""
    rng, name, replies = random.Random(seed), f"world{world}-{seed}", []
    tool, arguments = server.create(name)
    own = (await gateway.alice.call(tool, **arguments)).revision
    tool, arguments = server.hide(name, PINS[world])
    assert (await gateway.bob.call(tool, **arguments, if_match=own)).outcome == "applied"
    for step in range(8):
        tool, arguments = server.guess(rng, name)
        arguments["if_match"] = rng.choice([own, own, ""])
        meta = {"coherence-gateway/idempotencyKey": f"{name} {step}"}
        for _ in range(rng.choice([1, 1, 2])):
            reply = await gateway.alice.call(tool, **arguments, _meta=meta)
            text = json.dumps(reply.result).replace(name, "NAME")
            replies.append(re.sub(r'"entry": "\w+"', "", text))
    return replies


@pytest.mark.parametrize("preconditions", ["explicit", "remembered"])
@pytest.mark.parametrize("server", [Files(), Graph()], ids=["files", "graph"])
async def test_two_worlds_sound_the_same(serve, tmp_path, server, preconditions):
    store = server_filesystem if isinstance(server, Files) else server_memory
    settings = {"history": {}, "merge": True, "access": ACCESS, "preconditions": preconditions}
    gateway = await serve(
        store(tmp_path / "f" if store is server_filesystem else tmp_path, **settings)
    )
    for seed in range(4):
        assert await heard(gateway, server, seed, 0) == await heard(gateway, server, seed, 1)
    # The operator's journal still has it all.
    entries = await gateway.journal()
    assert any(entry.get("convergent") for entry in entries)
    assert any(entry.get("rivals") == ["bob"] for entry in entries)


@pytest.mark.parametrize(
    "more", [{}, {"preconditions": "remembered"}, {"mode": "observe"}], ids=str
)
@pytest.mark.parametrize("tool", ["read_note", "write_note"])
async def test_a_servers_errors_go_only_to_a_reader(serve, backend, tool, more):
    gateway = await serve(backend.store(access=ACCESS, **more))
    backend.always[tool] = lambda _: failure(f"cannot parse the line {PINS[0]}")
    if more.get("mode"):  # It sends on a write that it cannot observe, which then fails as well.
        backend.always["write_note"] = backend.always[tool]
    reply = await gateway.alice.call("write_note", name="a", text="1")
    assert reply.outcome == "failed" and PINS[0].encode() not in reply.raw
    assert PINS[0].encode() in (await gateway.bob.call("write_note", name="b", text="1")).raw


async def test_an_official_client_takes_the_servers_reply_or_the_report_alone(serve, tmp_path):
    store = server_filesystem(tmp_path / "f", access=ACCESS, preconditions="remembered")
    gateway = await serve(store)
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token('alice')}"}) as http,
        Client(streamable_http_client(gateway.url + "/mcp", http_client=http)) as client,
    ):
        await client.list_tools()
        made = await client.call_tool("write_file", {"path": "a", "content": "1"})
        (tmp_path / "f/d").mkdir()
        unseen = await client.call_tool("create_directory", {"path": "d"})
    assert made.content[0].text.startswith("Successfully wrote")
    assert not unseen.is_error and "applied" in unseen.content[0].text
