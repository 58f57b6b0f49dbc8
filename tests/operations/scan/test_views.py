import asyncio
import json
import time

from gateway.ledger.journal import timestamp
from tests.stores.scan.scanning import save_graph, scanned
from tests.support.gateways import server_memory
from tests.support.operator import correct, entity
from tests.support.processes import cli


async def now():
    """A moment that no entry shares."""
    await asyncio.sleep(0.003)
    moment = timestamp(time.time() * 1000)
    await asyncio.sleep(0.003)
    return moment


async def test_what_changed_and_who_wrote_a_sentence(serve, tmp_path, any_ledger):
    ann, bo, cy = entity("ann", "port 80"), entity("bo", "b"), entity("cy", "c")
    save_graph(tmp_path, [ann, bo, cy])
    store = server_memory(tmp_path, shared=True, history={"scan": "1h", "watch": []})
    gateway = await serve(store, ledger=any_ledger)
    await scanned(gateway)
    start = await now()

    # A write comes across the new item before any scan does.
    save_graph(tmp_path, [ann, cy, entity("di", "Port 81\x1b[2J")])
    for name, text in (("di", "by alice"), ("cy", "port 82")):
        added = [{"entityName": name, "contents": [text]}]
        await gateway.alice.call("add_observations", observations=added)
    await scanned(gateway)
    middle = await now()
    gone = [{"entityName": "cy", "observations": ["port 82"]}]
    await correct(gateway.bob, ["cy"], "delete_observations", deletions=gone)

    async def command(*arguments, status=0):
        done = await cli(arguments[0], "team", *arguments[1:], "-c", gateway.config)
        assert done.returncode == status, done.stderr
        assert "\x1b" not in done.stdout
        return done

    changed = json.loads((await command("diff", "--since", start, "--json")).stdout)["items"]
    told = [(each["key"], each["change"], each["authors"]) for each in changed]
    assert told == [("bo", "removed", ["outside"]), ("di", "added", ["outside", "alice"])]
    done = await command("diff", "--since", start, "--until", middle)
    assert "changed cy  by alice" in done.stdout and "port 82" in done.stdout
    assert done.stdout.endswith("1 added, 1 changed, 1 removed.\n")
    assert "known up to" in done.stderr and "Note" not in done.stderr
    done = await command("diff", "--since", "yesterday", "--stat")
    assert "Taking yesterday as" in done.stderr and "only from its first scan" in done.stderr
    assert [line.split()[:2] for line in done.stdout.splitlines()[1:-1]] == [
        ["removed", "bo"],
        ["added", "di"],
    ]

    assert (await command("grep", "port")).stdout == "ann: port 80\n"
    assert (await command("grep", "-i", "port")).stdout.count("\n") == 2
    assert (await command("grep", "port 82", status=1)).stdout == ""
    found = json.loads((await command("grep", "port", "--all-versions", "--json")).stdout)["items"]
    spans = {
        item["key"]: [(s["in"]["author"], s["out"] and s["out"]["author"]) for s in item["spans"]]
        for item in found
    }
    assert spans == {"ann": [("before the gateway", None)], "cy": [("alice", "bob")]}
    assert "taken out:  bob" in (await command("grep", "82", "--all-versions")).stdout

    async def keys(path, secret=None, **query):
        headers = {"Authorization": f"Bearer {secret}"} if secret else {}
        url = f"{gateway.admin_url}/api/v1/{path}"
        async with gateway.http.get(url, params={"store": "team"} | query, headers=headers) as got:
            page = await got.json()
        keys.page = page
        return [each["key"] for each in page["items"]] if got.status == 200 else got.status

    assert await keys("items") == ["ann", "cy", "di"]
    assert await keys("items", at=start) == ["ann", "bo", "cy"]
    assert await keys("items", limit=2) == ["ann", "cy"]
    assert await keys("items", limit=2, after=keys.page["next"]) == ["di"]
    assert (keys.page["total"], keys.page["next"]) == (3, None)
    assert await keys("items", key="D") == ["di"]
    assert await keys("items", text="port") == 401
    assert await keys("items", gateway.service.key, text="port 82", at=middle) == ["cy"]
    assert await keys("changes", since=start) == ["bo", "di"]
    assert "alice" not in json.dumps([each.get("changes") for each in keys.page["items"]])
    await keys("changes", gateway.service.key, since=start)
    assert "by alice" in keys.page["items"][1]["changes"]
    assert await keys("changes") == 400

    await command("export", tmp_path / "then", "--at", start)
    assert json.loads((tmp_path / "then/items/bo.json").read_text()) == bo
    assert len([*(tmp_path / "then/items").iterdir()]) == 3


async def test_a_diff_says_that_a_later_baseline_may_hide_a_change(serve, tmp_path):
    save_graph(tmp_path, [entity("ann")])
    gateway = await serve(server_memory(tmp_path, history={"include": ["a*"]}))
    await scanned(gateway)
    start = await now()
    store = gateway.service.runtime.store("team")
    widened = store.settings.history.model_copy(update={"include": ["*"]})
    store.settings = store.settings.model_copy(update={"history": widened})
    save_graph(tmp_path, [entity("ann"), entity("al")])
    assert await scanned(gateway) == (1, 0, 0, 0)

    [gap] = (await gateway.api("changes", store="team", since=start))["gaps"]
    assert "may have been added" in gap
    assert not (await gateway.api("changes", store="team", since=await now()))["gaps"]


async def test_an_answer_says_how_many_items_no_scan_follows(serve, tmp_path):
    gateway = await serve(server_memory(tmp_path, history={"include": ["a*"]}))
    await gateway.alice.call("create_entities", entities=[entity("ann"), entity("bo", "port 80")])
    save_graph(tmp_path, [entity("ann"), entity("bo", "port 81")])
    await scanned(gateway)
    start = await now()

    for name, *arguments in (("grep", "port 80"), ("diff", "--since", start)):
        done = await cli(name, "team", *arguments, "-c", gateway.config)
        assert "Note: 1 of its items are outside `history.include`" in done.stderr
    assert len((await gateway.api("items", store="team"))["gaps"]) == 1
