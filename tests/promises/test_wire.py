"""One conversation with each release and with today's gateway: nothing that it said is missing."""

import asyncio
import csv
import json
import re

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.backend import Backend, failure, result
from tests.support.gateways import token_entry
from tests.support.operator import put
from tests.support.processes import ROOT, cli
from tests.support.release import FIRST, LAST, checkout
from tests.support.replica import Replica

ROUTES = (
    *("/", "/console/main.js", "/healthz", "/readyz", "/metrics"),
    *("/api/v1/stores", "/api/v1/summary?since=1h&store=team", "/api/v1/journal?order=newest"),
    "/api/v1/journal?store=team&key=a&principal=bob&outcome=conflict&since=1h&until=1s&limit=1",
    "/api/v1/journal?colour=red",
)
# Only their type is promised: they differ from run to run, or are words for a reader.
VARYING = {
    *("entry", "id", "time", "sent", "lastWriteAt", "retryAfter", "description", "revision"),
    *("since", "until", "lastAttempt", "lastApplied", "series", "stepSeconds"),
    *("entries", "reverts", "caveat"),
}


def missing(old, new, at=""):
    """The places where `new` does not say what `old` said. It may say more."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name, value in old.items():
            if name not in new:
                yield f"{at}.{name} is gone"
            elif name not in VARYING or type(value) is not type(new[name]):
                yield from missing(value, new[name], f"{at}.{name}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from missing(*pair, f"{at}[{index}]")
    elif old != new:
        yield f"{at} was {old!r}, and is {new!r}"


async def calls(gateway, backend):
    alice, bob, said = gateway.alice, gateway.bob, {}

    async def say(label, agent, tool, **arguments):
        reply = await agent.call(tool, **arguments)
        *own, last = reply.result["content"]
        title = re.match(r"\[coherence-gateway\] \w+", last["text"])[0]
        said[label] = reply.result | {"content": [*own, title], "status": reply.status}
        return reply

    def write(label, agent, text, **more):
        return say(label, agent, "write_note", **{"name": "a", "text": text} | more)

    first = await write("create", alice, "1", _headers={"Idempotency-Key": "k"})
    await write("replay", alice, "1", _meta={"coherence-gateway/idempotencyKey": "k"})
    await say("read", bob, "read_note", name="a")
    await say("read by an old client", gateway.agent(version="2025-06-18"), "read_note", name="a")
    await say("read from one store", gateway.agent(path="/mcp/team"), "read_note", name="a")
    await write("no revision", bob, "2")
    second = await write("correct", alice, "2", if_match=first.revision)
    await write("unchanged", alice, "2", if_match=second.revision)
    await write("convergent", bob, "2", if_match=first.revision)
    stale = await write("stale", bob, "3", if_match=first.revision)
    await write("blind retry", bob, "3", if_match=stale.revision)
    await write("invalid", bob, 3)
    await write("forbidden", gateway.carol, "3")
    backend.once("write_note", lambda _: failure("no"), lambda _: result({"saved": True}))
    await write("failed", bob, "3", if_match=second.revision)
    await write("not applied", bob, "3", if_match=second.revision)
    await say("delete", alice, "delete_note", name="a", if_match=second.revision)
    await write("deleted", bob, "3", if_match=second.revision)
    backend.notes["a"] = "around"
    await write("drift", bob, "3", if_match=second.revision)
    return said


async def conversation(gateway, backend):
    await gateway.start()
    said = await calls(gateway, backend)
    families = text_string_to_metric_families(await gateway.metrics_text())
    series = {
        f"{family.type} {sample.name} {sorted(sample.labels.items())}": True
        for family in families
        for sample in family.samples
        if sample.name.startswith("coherence_")
    }
    return said | {
        "tools": await gateway.alice.tools(),
        "no token": (await gateway.agent(None).request("tools/list")).status,
        "routes": {route: await gateway.status(route) for route in ROUTES},
        "journal": [each for each in await gateway.journal() if each["store"] == "team"],
        "api": {path: await gateway.api(path) for path in ("stores", "summary")},
        "series": series,
        "commands": await commands(gateway),
    }


async def commands(gateway):
    async def run(name, *arguments):
        done = await cli(name, "-c", gateway.config, *arguments, cwd=gateway.code)
        return done.returncode, done.stdout.splitlines()

    filters = ("--store", "team", "--key", "a", "--principal", "bob", "--since", "1h")
    jsonl, table, history, explain = await asyncio.gather(
        run("journal", "--format", "jsonl", "--outcome", "conflict", *filters),
        run("journal", "--format", "csv", *filters),
        run("history", "team", "a"),
        run("explain", "carol", "write_note", '{"name": "b", "text": "1"}', "--store", "team"),
    )
    return {
        "statuses": [status for status, _ in (jsonl, table, history, explain)],
        "jsonl": [json.loads(line) for line in jsonl[1]],
        "csv columns": dict(enumerate(next(csv.reader(table[1])))),
        "csv": list(csv.DictReader(table[1])),
        "history columns": dict(enumerate(history[1][0].split())),
        "history": [dict(enumerate(line.split()[2:])) for line in history[1][1:]],
    }


async def history(gateway, backend):
    """Merges, and what an operator sees and does."""
    await gateway.start()
    alice, bob, said = gateway.alice, gateway.bob, {}

    async def ask(label, route, body=None, **query):
        method, url = "POST" if body else "GET", f"{gateway.admin_url}/api/v1/{route}"
        options = {"json": body, "params": query, "headers": gateway.admin_headers}
        async with gateway.http.request(method, url, **options) as response:
            said[label] = [response.status, *map(json.loads, (await response.text()).splitlines())]

    async def run(label, name, *arguments):
        done = await cli(name, "-c", gateway.config, *arguments, cwd=gateway.code)
        printed = json.loads(done.stdout) if "--json" in arguments else done.stdout
        said[label] = [done.returncode, printed]

    base = await put(alice, "a", "one\n\ntwo\n")
    second = await put(alice, "a", "ONE\n\ntwo\n")
    for label, text in (("merged", "one\n\nspoiled\n"), ("conflict", "1\n\ntwo\n")):
        said[label] = (
            await bob.call("write_note", name="a", text=text, if_match=base.revision)
        ).report
    await put(bob, "b", "a secret\n")
    item, his = {"store": "team", "key": "a"}, {"store": "team", "principal": "bob", "since": "1h"}
    await ask("item", "item", **item)
    await ask("old item", "item", **item, revision=base.revision)
    await ask("no store", "item", store="none", key="a")
    await ask("diff", "diff", **item, before=base.revision, after=second.revision)
    await ask("suspend", "suspend", {"principal": "bob"})
    await ask("suspended", "suspended")
    said["refused"] = (await bob.call("read_note", name="a")).report
    await ask("resume", "resume", {"principal": "bob"})
    await ask("preview", "revert", his | {"dryRun": True})
    await run("show", "show", "team", "a")
    await run(
        "revert --json", "revert", "team", "--principal=bob", "--since=1h", "--dry-run", "--json"
    )
    await ask("revert", "revert", his)
    await ask("go back", "revert", item | {"revision": base.revision})
    await ask("forget", "forget", {"store": "team", "match": "secret"})
    journal = {
        f"{each['outcome']} {each['keys']} {each.get('after')}": each
        for each in await gateway.journal(store="team")
    }
    return said | {"notes": backend.notes, "journal": journal}


@pytest.fixture
def with_both(http, processes, tmp_path, release):
    """Has one conversation with the release, and the same with today's gateway."""

    async def talk(name, code, converse, store, settings):
        (directory := tmp_path / name).mkdir()
        backend = await Backend().start()
        access = [{"who": ["alice", "bob"], "may": ["read", "add", "correct"]}]
        store = backend.store(policy=release / "policies/demo.yaml", access=access) | store
        gateway = Replica(http, processes, directory, {"team": store}, code, **settings)
        try:
            return await converse(gateway, backend)
        finally:
            await backend.stop()

    def both(converse, store=None, **settings):
        sides = (("then", release), ("now", ROOT))
        return asyncio.gather(*(talk(*side, converse, store or {}, settings) for side in sides))

    return both


async def test_replies_routes_metrics_and_commands_say_all_that_they_said(with_both, release):
    then, now = await with_both(conversation)
    assert len(then["series"]) > 100 and len(then["commands"]["history"]) > 5
    for entry in then["journal"]:
        if entry["outcome"] == "forbidden" and release == checkout(FIRST):
            del entry["keys"]  # That release wrongly named none.
    assert list(missing(then, now)) == []


@pytest.mark.parametrize("release", [LAST], indirect=True)
async def test_merges_and_operations_say_all_that_they_said(with_both):
    operator = token_entry("operator", may=["content", "operate"])
    then, now = await with_both(history, {"history": {}, "merge": True}, operators=[operator])
    assert then["merged"]["merged"] and then["revert"][-1]["result"]["restored"] == 2
    assert list(missing(then, now)) == []


def test_a_field_that_is_gone_or_changed_is_noticed_and_a_new_one_is_not():
    old = {"items": [{"key": "a", "revision": "1"}], "outcome": "applied", "entry": "1"}
    new = {"items": [{"key": "a", "changes": ""}], "outcome": "merged", "entry": "2"}
    assert list(missing(old, new)) == [
        ".items[0].revision is gone",
        ".outcome was 'applied', and is 'merged'",
    ]
