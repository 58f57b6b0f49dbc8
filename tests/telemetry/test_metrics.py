import asyncio
import re

from prometheus_client.parser import text_string_to_metric_families

from gateway.config.load import load
from gateway.telemetry.metrics import Metrics
from tests.admin.scenes import clash, leave_in_doubt, revision, update, write
from tests.support.gateways import EVERYTHING, write_config
from tests.support.processes import ROOT, eventually, run


async def series(gateway):
    families = text_string_to_metric_families(await gateway.metrics_text())
    return {(s.name, *sorted(s.labels.items())) for family in families for s in family.samples}


async def test_each_event_moves_a_series_that_was_there_from_the_start(serve, backend):
    gateway = await serve(backend.store(access=[EVERYTHING[0] | {"who": ["alice", "bob"]}]))
    alice, bob, at_first = gateway.alice, gateway.bob, await series(gateway)
    assert await gateway.metric("coherence_conflicts_total") == 0

    told = await clash(alice, bob)
    await write(bob, "plan", "Sunday", told.revision)
    seen = await revision(bob, "plan")
    await update(alice, "plan", "Monday")
    await write(bob, "plan", "Monday", seen)
    backend.notes["plan"] = "by hand"
    await update(alice, "plan", "Friday")
    await write(gateway.carol, "plan", "mine")
    await gateway.carol.call("read_note", name="plan")
    await gateway.agent(None).call("read_note", name="plan")
    await alice.call("list_notes", _headers={"Host": "elsewhere.example"})
    await alice.call("list_notes", _headers={"Origin": "https://elsewhere.example"})
    await alice.call("made_up_tool")
    await alice.request("made/up")

    expected = [
        ("writes_total", {}, 8),
        ("writes_total", {"store": "team", "tool": "write_note", "outcome": "applied"}, 4),
        ("writes_total", {"outcome": "conflict"}, 3),
        ("writes_total", {"outcome": "forbidden"}, 1),
        ("conflicts_total", {"reason": "stale", "convergent": "false", "mode": "enforce"}, 1),
        ("conflicts_total", {"reason": "stale", "convergent": "true"}, 1),
        ("conflicts_total", {"reason": "blind_retry"}, 1),
        ("blind_retries_total", {"store": "team"}, 1),
        ("drift_total", {"store": "team"}, 1),
        ("visible_seconds_count", {}, 4),
        ("lock_wait_seconds_count", {}, 7),
        ("access_denied_total", {"store": "team", "reason": "forbidden"}, 2),
        ("access_denied_total", {"reason": "unauthenticated"}, 1),
        ("access_denied_total", {"reason": "host"}, 1),
        ("access_denied_total", {"reason": "origin"}, 1),
        ("requests_total", {"store": "team", "method": "tools/call", "status": "ok"}, 10),
        ("requests_total", {"status": "tool_error"}, 5),
        ("requests_total", {"status": "client_error"}, 5),
    ]
    assert [
        (name, labels, await gateway.metric(f"coherence_{name}", **labels))
        for name, labels, _ in expected
    ] == expected
    assert await series(gateway) == at_first
    checked = await run("promtool", "check", "metrics", stdin=await gateway.metrics_text())
    assert (checked.returncode, checked.stderr) == (0, "")


async def test_a_slow_backend_and_the_wait_for_its_lock_are_not_the_gateways_time(serve, backend):
    gateway = await serve(backend.store())
    backend.once("write_note", lambda _: asyncio.sleep(0.5))
    first = asyncio.create_task(write(gateway.alice, "plan", "Friday"))
    await eventually(lambda: backend.calls("write_note"))
    await asyncio.gather(first, write(gateway.bob, "plan", "Sunday"))
    whole, own, lock, store = [
        await gateway.metric(f"coherence_{part}_seconds_sum")
        for part in ("request", "overhead", "lock_wait", "backend")
    ]
    assert store >= 0.5 and lock > 0 and own > 0
    assert abs(whole - own - lock - store) < 1e-6


async def test_a_write_is_in_doubt_until_its_answer_comes(serve, backend):
    gateway = await serve(backend.store(timeouts={"write": "500ms", "settle": 60}))

    async def in_doubt_is(number):
        reported = (await gateway.api("stores"))["stores"][0]["writesInDoubt"]
        return await gateway.metric("coherence_writes_in_doubt") == reported == number

    answer = await leave_in_doubt(gateway.alice, backend)
    await eventually(lambda: in_doubt_is(1))
    answer.set()
    await eventually(lambda: in_doubt_is(0))
    assert await gateway.metric("coherence_writes_total", outcome="unknown") == 1


async def test_a_reload_starts_a_new_stores_series_and_drops_an_old_ones(serve, backend):
    gateway = await serve(backend.store())
    await gateway.alice.tools()
    before = await series(gateway)
    write_config(gateway.config, {"next": backend.store()})
    await gateway.service.runtime.apply(load(gateway.config))

    async def renamed():
        now = {str(each) for each in await series(gateway)}
        return now == {str(each).replace("'team'", "'next'") for each in before}

    await eventually(renamed)


async def test_a_withheld_tool_is_counted(serve, backend):
    backend.tools[-1]["inputSchema"] = {"type": "no such type"}
    gateway = await serve(backend.store())
    assert await eventually(lambda: gateway.metric("coherence_tools_withheld")) == 1


def test_the_docs_list_exactly_the_metrics_there_are():
    names = {
        family.name + ("_total" if family.type == "counter" else "")
        for family in Metrics().registry.collect()
        if family.name.startswith("coherence_")
    }
    page = (ROOT / "docs/observability.md").read_text()
    assert set(re.findall(r"^\| `(coherence_\w+)`", page, re.MULTILINE)) == names
