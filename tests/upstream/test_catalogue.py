"""Lists are read whole, kept, and read again when they expire or change."""

import asyncio

import pytest

from gateway.wire.messages import RpcError
from tests.upstream.handlers import offer


@pytest.fixture
async def gateway(serve, backend):
    offer(backend, prompts=[{"name": "first"}])
    return await serve(backend.store(policy="none"), auth=None)


def page(*names, **more):
    return {"prompts": [{"name": name} for name in names], "ttlMs": 60_000} | more


async def names(gateway):
    return [
        each["name"] for each in (await gateway.alice.request("prompts/list")).result["prompts"]
    ]


async def test_every_page_is_read_and_given_out_in_pages_of_1000(gateway, backend):
    def pages(seen):
        start = int(seen.params.get("cursor", 0))
        more = {"nextCursor": str(start + 300)} if start < 900 else {}
        return page(*map(str, range(start, start + 300)), **more)

    backend.always["prompts/list"] = pages
    first = (await gateway.alice.request("prompts/list")).result
    last = (await gateway.alice.request("prompts/list", {"cursor": first["nextCursor"]})).result
    assert len(first["prompts"]) == 1000 and "nextCursor" not in last
    assert [int(each["name"]) for each in first["prompts"] + last["prompts"]] == list(range(1200))
    for cursor in ("made up", 7):
        assert (await gateway.alice.request("prompts/list", {"cursor": cursor})).error[
            "code"
        ] == -32602


async def test_pages_that_go_round_in_a_circle_are_an_error(gateway, backend):
    backend.always["prompts/list"] = lambda _: page("a", nextCursor="again")
    assert "without end" in (await gateway.alice.request("prompts/list")).error["message"]


async def test_an_empty_cursor_is_followed_once(gateway, backend):
    backend.always["prompts/list"] = lambda seen: page(str(len(seen.params)), nextCursor="")
    assert await names(gateway) == ["1", "2"]


async def test_a_list_is_fetched_once_for_all_callers_while_it_is_fresh(gateway, backend):
    assert await asyncio.gather(*(names(gateway) for _ in range(8))) == [["first"]] * 8
    listed = (await gateway.alice.request("prompts/list")).result
    assert 0 < listed["ttlMs"] < 60_000 and listed["cacheScope"] == "public"
    assert len(backend.calls("prompts/list")) == 1


async def test_a_list_is_fetched_again_when_its_ttl_is_over(gateway, backend):
    backend.once("prompts/list", lambda _: page("brief", ttlMs=50))
    assert await names(gateway) == ["brief"]
    await asyncio.sleep(0.06)
    assert await names(gateway) == ["first"]


async def test_a_change_during_a_fetch_does_not_bring_the_old_list_back(gateway, backend):
    catalogue = gateway.service.runtime.stores["team"].upstream.catalogue
    assert await names(gateway) == ["first"]
    catalogue.expire("prompts")
    backend.once("prompts/list", lambda _: catalogue.expire("prompts") or page("second"))
    backend.once("prompts/list", lambda _: page("third"))
    assert [await names(gateway), await names(gateway)] == [["second"], ["third"]]


async def test_a_header_mismatch_upstream_renews_the_tools(gateway, backend):
    await gateway.alice.tools()
    backend.tools[0]["inputSchema"]["properties"]["name"]["x-mcp-header"] = "Note"
    backend.once("read_note", lambda _: RpcError(-32020, "Mcp-Param-Note is missing"))
    old = gateway.agent(version="2025-11-25")
    assert (await old.call("read_note", name="a")).error["code"] == -32020
    await old.call("read_note", name="a")
    assert backend.calls("read_note")[-1].headers["Mcp-Param-Note"] == "a"


async def test_tools_are_listed_even_if_the_server_does_not_declare_them(serve, backend):
    backend.always["server/discover"] = lambda seen: backend.serve(seen) | {"capabilities": {}}
    assert "read_note" in await (await serve(backend.store())).alice.tools()
