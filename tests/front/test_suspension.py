from gateway.cli.repair import suspend
from tests.cli.commands import invoke
from tests.support.processes import eventually


async def test_a_jwts_principal_is_stopped_on_another_replica(
    serve, backend, provider, redis_server
):
    settings = {"auth": provider.auth(), "ledger": {"url": redis_server.url}}
    one, other = [await serve(backend.store(), **settings) for _ in range(2)]
    bob = provider.agent(other)
    assert (await bob.call("write_note", name="a", text="1")).outcome == "applied"

    await invoke(suspend, "-c", one.config, "bob")
    assert (await bob.call("write_note", name="b", text="1")).report["reason"] == "suspended"
    assert backend.notes == {"a": "1"}

    async def reads_nothing():
        return (await bob.call("read_note", name="a")).outcome == "forbidden"

    await eventually(reads_nothing)
