"""Merges, composed tools and remembered preconditions, on the real servers."""

import asyncio
import json
from contextlib import AsyncExitStack

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from tests.support.gateways import server_filesystem, server_memory, token

MERGING = {"history": {}, "merge": True}
LINES = "".join(f"agent{n}: 0\n-\n" for n in range(8))


@pytest.fixture
def files(tmp_path):
    return tmp_path / "files"


async def test_eight_agents_on_their_own_lines_all_get_through(serve, files, any_ledger):
    gateway = await serve(server_filesystem(files, shared=True, **MERGING), ledger=any_ledger)
    (files / "f").write_text(LINES)
    revision = (await gateway.alice.call("read_text_file", path="f")).revision

    def edit(n):
        agent, old, new = gateway.agent(f"agent{n}"), f"agent{n}: 0", f"agent{n}: 1"
        if n % 2:
            return agent.call(
                "write_file", path="f", content=LINES.replace(old, new), if_match=revision
            )
        return agent.call(
            "edit_file", path="f", edits=[{"oldText": old, "newText": new}], if_match=revision
        )

    replies = await asyncio.gather(*map(edit, range(8)))
    assert {reply.outcome for reply in replies} == {"applied"}
    assert (files / "f").read_text() == LINES.replace(": 0", ": 1")
    merged = [reply for reply in replies if reply.report.get("merged")]
    items = [reply.report["items"][0] for reply in merged]
    assert sorted(item["changes"].count("\n+") for item in items) == [1, 2, 3, 4, 5, 6, 7]
    assert not any("revision" in item for item in items)
    assert all("+agent" in reply.text and reply.data["coherence"]["merged"] for reply in merged)
    assert await gateway.metric("coherence_merges_total") == 7
    assert [entry.get("merged") for entry in await gateway.journal()] == [None] + [True] * 7


@pytest.mark.parametrize("preconditions", ["explicit", "remembered"])
@pytest.mark.parametrize("tool", ["write_file", "edit_file"])
async def test_a_shared_counter_ends_at_its_exact_total(serve, files, preconditions, tool):
    """Each agent keeps its own copy while its writes succeed, and changes a line of its own too."""
    gateway = await serve(server_filesystem(files, preconditions=preconditions, **MERGING))
    (files / "f").write_text(LINES + "count: 0\n")

    async def count(n):
        agent, text, done = gateway.agent(f"agent{n}"), None, 0
        while done < 6:
            if text is None:
                read = await agent.call("read_text_file", path="f")
                text = read.data["content"]
                given = {"if_match": read.revision} if preconditions == "explicit" else {}
            old = text.splitlines()[2 * n if done % 2 else -1]
            label, value = old.split()
            new = f"{label} {int(value) + 1}"
            text = text.replace(old, new)
            change = (
                {"content": text}
                if tool == "write_file"
                else {"edits": [{"oldText": old, "newText": new}]}
            )
            if (await agent.call(tool, path="f", **change, **given)).result.get("isError"):
                text = None
            else:
                done += 1

    await asyncio.gather(*map(count, range(4)))
    lines = (files / "f").read_text().splitlines()
    assert (lines[:8:2], lines[-1]) == ([f"agent{n}: 3" for n in range(4)], "count: 12")


def entity(name, *observations):
    return {"name": name, "entityType": "t", "observations": [*observations]}


async def test_a_fact_is_replaced_in_one_step_that_no_reader_sees_half_of(serve, tmp_path):
    gateway = await serve(server_memory(tmp_path, **MERGING))
    alice = gateway.alice
    assert "if_match" in (await alice.tools())["replace_observation"]["inputSchema"]["required"]
    revision = (await alice.call("create_entities", entities=[entity("a", "0")])).revision
    seen = set()

    async def watch():
        while True:
            seen.add(
                len((await gateway.bob.call("read_graph")).data["entities"][0]["observations"])
            )

    watching = asyncio.create_task(watch())
    for n in range(10):
        swap = {"entityName": "a", "old": str(n), "new": str(n + 1)}
        revision = (await alice.call("replace_observation", **swap, if_match=revision)).revision
    watching.cancel()
    assert seen == {1}
    assert (await alice.call("read_graph")).data["entities"] == [entity("a", "10")]
    assert [e["tool"] for e in await gateway.journal()][1:] == ["replace_observation"] * 10


@pytest.mark.parametrize("preconditions", ["explicit", "remembered"])
async def test_a_replacement_is_not_reported_as_its_last_step(serve, tmp_path, preconditions):
    alice = (await serve(server_memory(tmp_path, preconditions=preconditions))).alice
    revision = (await alice.call("create_entities", entities=[entity("a", "0")])).revision
    swap = {"entityName": "a", "old": "0", "new": "1"}
    reply = await alice.call("replace_observation", **swap, if_match=revision)
    [block] = reply.result["content"]
    assert block["text"].startswith("[coherence-gateway] applied")
    assert reply.result["structuredContent"]["coherence"]["outcome"] == "applied"


async def test_a_batch_makes_what_a_rival_has_not_made_already(serve, tmp_path):
    gateway = await serve(server_memory(tmp_path, **MERGING))
    relations = [{"from": "a", "to": to, "relationType": "knows"} for to in "bc"]
    await gateway.alice.call("create_entities", entities=[entity(name) for name in "abc"])
    await gateway.alice.call("create_relations", relations=relations[:1])
    made = await gateway.bob.call("create_relations", relations=relations)
    assert (made.outcome, made.report["merged"]) == ("applied", True)
    assert [item.get("lastWriter") for item in made.report["items"]] == ["alice", None]
    assert (await gateway.bob.call("read_graph")).data["relations"] == relations


async def test_an_empty_batch_changes_nothing(serve, tmp_path):
    alice = (await serve(server_memory(tmp_path))).alice
    assert (await alice.call("create_entities", entities=[])).outcome == "unchanged"


async def test_rate_limits_count_items_and_what_goes_with_them(serve, tmp_path):
    gateway = await serve(server_memory(tmp_path, rate_limits={"items": "3/d"}))
    alice = gateway.alice
    made = await alice.call("create_entities", entities=[entity(name) for name in "abcde"])
    revisions = ",".join(item["revision"] for item in made.report["items"])
    await alice.call(
        "create_relations", relations=[{"from": "a", "to": to, "relationType": "r"} for to in "bcd"]
    )

    def delete(agent, name):
        return agent.call("delete_entities", entityNames=[name], if_match=revisions)

    too_many = await delete(alice, "a")
    assert (too_many.outcome, "comes to 4" in too_many.text) == ("rate_limited", True)
    assert (await delete(alice, "b")).outcome == "applied"
    assert (await delete(alice, "c")).report["retryAfter"] > 0
    assert (await delete(gateway.bob, "c")).outcome == "applied"


async def test_an_official_client_sees_the_server_as_it_is_and_loses_no_update(serve, files):
    store = server_filesystem(files, preconditions="remembered", **MERGING)
    gateway = await serve(dict(store))
    command, *arguments = map(str, store["command"])
    async with AsyncExitStack() as stack:

        async def window(name):
            headers = {"Authorization": f"Bearer {token('alice')}", "Coherence-Agent": name}
            http = await stack.enter_async_context(httpx2.AsyncClient(headers=headers))
            transport = streamable_http_client(gateway.url + "/mcp", http_client=http)
            return await stack.enter_async_context(Client(transport))

        async def story(client):
            (files / "f").unlink(missing_ok=True)
            tools = [tool.model_dump() for tool in (await client.list_tools()).tools]
            results = []
            for tool, more in [
                ("read_text_file", {}),
                ("write_file", {"content": "one\n"}),
                ("edit_file", {"edits": [{"oldText": "one", "newText": "two"}]}),
                ("write_file", {"content": LINES}),
                ("read_text_file", {}),
            ]:
                result = await client.call_tool(tool, {"path": "f", **more})
                results.append(result.model_dump(exclude={"meta"}))
            return tools, results

        server = StdioServerParameters(command=command, args=arguments)
        direct = await story(await stack.enter_async_context(Client(server)))
        one, two = await window("one"), await window("two")
        assert await story(one) == direct

        def write(client, old, new):
            return client.call_tool("write_file", {"path": "f", "content": LINES.replace(old, new)})

        assert (await write(two, "agent7: 0", "unread")).is_error
        await two.call_tool("read_text_file", {"path": "f"})
        assert not (await write(one, "agent0: 0", "first")).is_error
        merged = await write(two, "agent7: 0", "second")
        assert not merged.is_error and "+first" in json.dumps(merged.structured_content)
        lost = await write(one, "agent7: 0", "third")
        assert lost.is_error and "if_match" not in lost.content[-1].text
    assert (files / "f").read_text() == LINES.replace("agent0: 0", "first").replace(
        "agent7: 0", "second"
    )


async def test_a_whole_text_that_may_rest_on_a_conflicts_content_is_not_merged(serve, files):
    gateway = await serve(server_filesystem(files, preconditions="remembered", **MERGING))
    alice, bob = gateway.alice, gateway.bob
    (files / "f").write_text("a\nb\nc\nd\ne\n")
    for agent in (alice, bob):
        await agent.call("read_text_file", path="f")
    await alice.call("write_file", path="f", content="A\nb\nc\nd\ne\n")
    lost = await bob.call("write_file", path="f", content="1\nb\nc\nd\ne\n")
    shown = lost.report["items"][0]["content"]

    # Merged from what he first read, this would keep the line that he means to set back.
    mine = shown.replace("A", "a").replace("e", "E")
    assert (await bob.call("write_file", path="f", content=mine)).outcome == "conflict"
    await bob.call("read_text_file", path="f")
    assert (await bob.call("write_file", path="f", content=mine)).outcome == "applied"
    assert (files / "f").read_text() == mine


async def test_merges_keep_to_places_line_ends_and_bytes(serve, files):
    gateway = await serve(server_filesystem(files, **MERGING))

    async def race(base, theirs, mine):
        """Each side is a whole text or a patch. Bytes are Bob's edit by hand."""
        (files / (name := f"f{len([*files.iterdir()])}")).write_bytes(base.encode())
        read = (await gateway.alice.call("read_text_file", path=name)).revision
        for agent, change in ((gateway.bob, theirs), (gateway.alice, mine)):
            if isinstance(change, bytes):
                await agent.call("write_file", path=name, content=base, if_match=read)
                (files / name).write_bytes(change)
            elif isinstance(change, str):
                reply = await agent.call("write_file", path=name, content=change, if_match=read)
            else:
                edits = [{"oldText": change[0], "newText": change[1]}]
                reply = await agent.call("edit_file", path=name, edits=edits, if_match=read)
        return reply.outcome, (files / name).read_bytes()

    always, never = "## Always\n- run tests\n", "## Never\n- force push\n"
    expected = "applied", f"{always}- ask first\n{never}".encode()
    assert await race(always, always + never, always + "- ask first\n") == expected
    assert await race("", "port: 1\n", "port: 2\n") == ("conflict", b"port: 1\n")
    crlf = "a\r\nb\r\nc\r\nd\r\n"
    assert await race(crlf, ("a", "A"), ("c\nd", "c\nD")) == ("applied", b"A\nb\nc\nD\n")
    latin = "a\nb\nc\ncaf\xe9\n".encode("latin-1")
    for mine in ("A\nb\nc\n", ("b", "B")):
        assert await race("a\nb\nc\n", latin, mine) == ("conflict", latin)


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("read_text_file", {"path": "./f", "head": 1}, "conflict"),
        ("edit_file", {"path": "./f", "edits": [], "dryRun": True}, "conflict"),
        ("read_text_file", {"path": "g", "head": 1}, "applied"),
        ("list_directory", {"path": "."}, "applied"),
    ],
)
async def test_a_whole_text_that_may_rest_on_a_partial_read_is_not_merged(
    serve, files, tool, arguments, expected
):
    gateway = await serve(server_filesystem(files, preconditions="remembered", **MERGING))
    alice, bob = gateway.alice, gateway.bob
    for name in "fg":
        (files / name).write_text("a\nb\nc\n")
    for agent in (alice, bob):
        await agent.call("read_text_file", path="f")
    await bob.call("write_file", path="f", content="junk\na\nb\nc\n")
    assert (await alice.call(tool, **arguments)).outcome == "read"
    assert (await alice.call("write_file", path="f", content="a\nb\nC\n")).outcome == expected
