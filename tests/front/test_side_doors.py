"""A guarded item changes through the guarded write, and in no other way."""

import pytest

from tests.upstream.handlers import offer

OVERWRITE = {"name": "write_note", "arguments": {"name": "a", "text": "overwritten"}}
TASKS = "io.modelcontextprotocol/tasks"
CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
OWN_METHODS = {"server/discover", "tools/list", "resources/list", "resources/templates/list"}


@pytest.fixture
async def gateway(serve, backend):
    capabilities = {"tools": {}, "resources": {}, "extensions": {TASKS: {}, "example.com/x": {}}}
    offer(backend, resources=[{"uri": "note://a"}], more={"capabilities": capabilities})
    backend.tools.append({"name": "wipe", "inputSchema": {"type": "object"}})
    backend.notes["a"] = "original"
    return await serve(backend.store())


@pytest.fixture
def untouched(backend):
    yield
    sent = [seen for seen in backend.seen if seen.message["method"] not in OWN_METHODS]
    assert {seen.params.get("name") for seen in sent} <= {"read_note"}
    assert backend.notes == {"a": "original"}


async def test_no_other_method_reaches_the_store(gateway, untouched):
    methods = ("resources/write", "Tools/Call", "tools/call/", "tasks/update", "notifications/x")
    for agent in (gateway.alice, gateway.agent(version="2025-11-25")):
        for method in methods:
            reply = await agent.request(method, OVERWRITE | {"taskId": "write_note"})
            assert reply.error["code"] == -32601, method


async def test_a_tool_that_the_pack_does_not_name_is_hidden_and_refused(gateway, untouched):
    assert "wipe" not in await gateway.alice.tools()
    assert (await gateway.alice.call("wipe")).outcome == "forbidden"
    assert (await gateway.alice.call("Write_Note", name="a", text="b")).error["code"] == -32602


async def test_a_notification_is_never_passed_on(gateway, untouched):
    for agent in (gateway.alice, gateway.agent(version="2025-03-26")):
        for method, status in (("tools/call", 400), ("notifications/roots/list_changed", 202)):
            body, headers = agent.compose(method, OVERWRITE)
            del body["id"]
            assert (await agent.post(body, headers)).status == status


async def test_a_batch_is_refused_whole_and_says_what_to_do(gateway, untouched):
    old = gateway.agent(version="2025-03-26")
    body, headers = old.compose("tools/call", OVERWRITE)
    reply = await old.post([old.compose("ping")[0], body], headers)
    assert reply.status == 400 and "a request of its own" in reply.error["message"]


async def test_a_request_without_routing_headers_is_guarded_by_its_body(gateway, untouched):
    old = gateway.agent(version=None)
    assert (await old.request("tools/call", OVERWRITE)).outcome == "precondition_required"
    disguised = await old.request("tools/call", OVERWRITE, headers={"Mcp-Name": "read_note"})
    assert disguised.error["code"] == -32020


async def test_a_field_in_another_case_cannot_stand_in_for_the_checked_one(gateway, untouched):
    read = {"name": "read_note", "arguments": {"name": "a"}}
    for extra in ({"Name": "write_note"}, {"argument\u017f": {}}, {"TASK": {}}):
        assert (await gateway.alice.request("tools/call", read | extra)).error["code"] == -32602


async def test_a_write_never_becomes_a_task(gateway, backend):
    offered = (await gateway.alice.request("server/discover")).result["capabilities"]
    assert list(offered["extensions"]) == ["example.com/x"]
    params = {"name": "write_note", "arguments": {"name": "new", "text": "b"}, "task": {}}
    meta = {CAPABILITIES: {"extensions": {TASKS: {}}}}
    assert (await gateway.alice.request("tools/call", params, meta=meta)).outcome == "applied"
    [sent] = backend.calls("write_note")
    assert "task" not in sent.params and sent.params["_meta"][CAPABILITIES] == {"extensions": {}}


async def test_a_guarded_resource_is_never_cached(gateway):
    for method, params in (("resources/read", {"uri": "note://a"}), ("resources/list", {})):
        found = (await gateway.alice.request(method, params)).result
        assert (found["ttlMs"], found["cacheScope"]) == (0, "private")


async def test_resources_prompts_completion_and_subscriptions_need_read(serve, backend):
    offer(backend, resources=[{"uri": "note://a"}], prompts=[{"name": "p"}])
    alice = (await serve(backend.store(access=[{"who": ["alice"], "may": ["add"]}]))).alice
    requests = {
        "resources/read": {"uri": "note://a"},
        "prompts/get": {"name": "p"},
        "completion/complete": {"ref": {"type": "ref/prompt", "name": "p"}},
        "subscriptions/listen": {"notifications": {}},
    }
    for method, params in requests.items():
        assert (await alice.request(method, params)).error["code"] == -31002
        assert backend.calls(method) == []
    for kind in ("resources", "prompts"):
        assert (await alice.request(f"{kind}/list")).result[kind] == []
