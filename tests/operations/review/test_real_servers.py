"""What no write may dodge, and what every host must be shown, on real servers."""

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.operations.review.kit import approve, post, show
from tests.support.gateways import server_filesystem, server_memory, token
from tests.support.operator import entity, graph, relation, revisions


async def test_a_cascade_a_composed_tool_and_an_append_in_a_graph(serve, tmp_path):
    rules = [{"who": ["bob"], "keys": ["*Vault*"]}, {"who": ["bob"], "items": 2}]
    gateway = await serve(server_memory(tmp_path, history={}, merge=True, review=rules))
    alice, bob = gateway.alice, gateway.bob
    await alice.call("create_entities", entities=[entity(n, "old") for n in (*"ABCD", "Vault")])
    await alice.call("create_relations", relations=[relation("A", "Vault")])

    async def correct(name, tool, **arguments):
        seen = revisions(await bob.call("open_nodes", names=[name]))
        return await bob.call(tool, **arguments, if_match=seen)

    def add(agent, text, *names):
        observations = [{"entityName": name, "contents": [text]} for name in names]
        return agent.call("add_observations", observations=observations)

    cascade = await correct("A", "delete_entities", entityNames=["A"])
    assert "Vault" not in cascade.text
    shown = await show(gateway, cascade)
    assert {item["key"]: item["taken"] for item in shown["items"]} == {
        "A": False,
        "A -[knows]-> Vault": True,
    }
    assert shown["would"] == "apply" and '-name: "A"' in shown["items"][0]["changes"]
    await alice.call("create_relations", relations=[relation("B", "A")])
    told = await approve(gateway, cascade)
    assert told["outcome"] == "conflict" and "B -[knows]-> A" in told["message"]

    composed = await correct("Vault", "replace_observation", entityName="Vault", old="old", new="x")
    assert '+observations: "x"' in (await show(gateway, composed))["items"][0]["changes"]
    assert (await add(bob, "few", "B", "C")).outcome == "applied"
    many = await add(bob, "many", "B", "C", "D")
    await add(alice, "later", "B", "Vault")
    assert (await approve(gateway, composed))["merged"]
    assert (await approve(gateway, many))["outcome"] == "applied"
    entities, relations = graph(tmp_path)
    assert entities["Vault"][1] == ["later", "x"] and len(relations) == 2
    assert entities["B"][1] == ["few", "later", "many", "old"]


async def test_no_spelling_dodges_a_rule_and_the_official_client_is_shown_all(serve, tmp_path):
    root = tmp_path / "files"
    settings = {"preconditions": "remembered", "review": [{"keys": ["policy/*"]}]}
    gateway = await serve(server_filesystem(root, history={}, **settings))
    (root / "policy").mkdir()
    (root / "link").symlink_to("policy")
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token('bob')}"}) as http,
        Client(streamable_http_client(gateway.url + "/mcp", http_client=http)) as client,
    ):
        for path in ("policy/a.md", "link/a.md", f"{root}/x/../policy/./a.md"):
            reply = await client.call_tool("write_file", {"path": path, "content": "text"})
            assert reply.is_error and "held" in reply.content[-1].text
        ids = [hold["id"] for hold in (await post(gateway, "review/list"))["holds"]]
        await post(gateway, "review/reject", ids=ids, reason="ask Dana")
        # The client raises on a result that does not fit the tool's output schema.
        listed = await client.call_tool("list_directory", {"path": "policy"})
        told = listed.structured_content["coherence"]["notices"]
        assert len(told) == 3 and all("ask Dana" in each for each in told)
        again = await client.call_tool("list_directory", {"path": "policy"})
        assert "coherence" not in again.structured_content

        # `forget` is given the key as the server has it, and the verdict has it as it was spelled.
        await client.call_tool("write_file", {"path": "link/b.md", "content": "text"})
        [hold] = (await post(gateway, "review/list"))["holds"]
        await post(gateway, "review/reject", ids=[hold["id"]])
        assert hold["keys"] == ["policy/b.md"]
        await post(gateway, "forget", store="team", key="policy/b.md")
        after = await client.call_tool("list_directory", {"path": "policy"})
        assert "coherence" not in after.structured_content
    assert not [*(root / "policy").iterdir()]
