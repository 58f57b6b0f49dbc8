"""A caller that gets no further than its first call is in the journal."""

from tests.support.backend import Backend


async def test_a_refused_read_and_an_unknown_tool_have_entries(serve, backend, any_ledger):
    access = [{"who": ["alice"], "may": ["read"]}, {"who": ["bob"], "may": ["add"]}]
    other = await Backend().start()
    stores = {
        "team": backend.store(access=access, rate_limits={"read": "1/h"}),
        "other": other.store(prefix="other_"),
    }
    gateway = await serve(stores, ledger=any_ledger)
    for agent in (gateway.bob, gateway.alice, gateway.alice):
        await agent.call("read_note", name="plan")
    for path in ("/mcp/team", "/mcp"):
        assert (await gateway.agent("bob", path).call("recall")).error["code"] == -32602
    await other.stop()

    fields = ("store", "principal", "tool", "outcome", "reason")
    assert {tuple(map(entry.get, fields)) for entry in await gateway.journal()} == {
        ("team", "bob", "read_note", "forbidden", "no_grant"),
        ("team", "alice", "read_note", "rate_limited", None),
        ("team", "bob", "recall", "invalid", "unknown_tool"),
        ("*", "bob", "recall", "invalid", "unknown_tool"),
    }
