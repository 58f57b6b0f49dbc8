"""`probe` asks first, keeps to its own items, and shows what is wrong with a pack."""

import asyncio
import json
import re
import signal

import pytest
import yaml
from aiohttp import web

from tests.support.backend import result
from tests.support.gateways import write_config
from tests.support.processes import GATEWAY, ROOT, cli

DEMO = yaml.safe_load((ROOT / "policies/demo.yaml").read_text())
WRONG_TEXT = '{"name": key, "text": "w-wrong"}'


def demo_with(path, value):
    pack = here = json.loads(json.dumps(DEMO))
    *parents, last = path.split(".")
    for key in parents:
        here = here[key]
    here[last] = value
    return pack


def probe(tmp_path, store, *flags, **options):
    config = write_config(tmp_path / "probed.yaml", {"team": store})
    return cli("probe", "-c", config, "team", "--writes", 16, *flags, **options)


async def test_it_runs_beside_a_live_gateway_and_leaves_no_trace(serve, backend):
    gateway = await serve(backend.store(mode="observe", access=[{"who": ["*"], "may": ["read"]}]))
    taken = gateway.url.removeprefix("http://")
    gateway.config.write_text(gateway.config.read_text().replace("127.0.0.1:0", taken, 1))
    backend.notes["mine"] = "kept"
    done = await cli("probe", "-c", gateway.config, "team", "--writes", 16, stdin="y\n")

    assert done.returncode == 0, done.stderr
    rows = [re.split("  +", line)[1:] for line in done.stdout.splitlines() if line[1:2] == "."]
    assert rows[:4] == [
        ["the second wins; nobody is told", "the first wins; the loser is told"],
        ["nobody is told", "the loser is told"],
        ["on the first read", "on the first read"],
        ["no: one reply, change or none", "yes: `unchanged`"],
    ]
    assert rows[4][0] != rows[4][1] == "16 of 16"
    assert rows[5] == ["not asked", "yes: an overwrite, and a delete"]
    assert rows[6] == ["not asked", "yes"]
    assert (
        "Tested: read_note, write_note, delete_note.\nGuarded, but not tested: list_" in done.stdout
    )
    assert "of 16 acknowledged" in done.stderr
    assert (backend.notes, await gateway.journal()) == ({"mine": "kept"}, [])
    names = {each.arguments["name"] for each in backend.seen if each.arguments}
    assert [name[:16] for name in names] == ["coherence-probe-"] * 2


@pytest.mark.parametrize("answer", ["", "n\n"])
async def test_it_warns_and_sends_nothing_without_a_yes(backend, tmp_path, answer):
    done = await probe(
        tmp_path, backend.store(policy=demo_with("probe.remove", None)), stdin=answer
    )
    assert (done.returncode, backend.seen) == (1, [])
    warning = " ".join(done.stderr.partition("Go on?")[0].split())
    assert "LEAVES them" in warning
    assert "undo what others write" in warning


@pytest.mark.parametrize(
    ("path", "source", "shown"),
    [
        ("lookup.content", "data.body", 'data = {"text":"w-start"}'),
        ("tools.write_note.expect", 'after[args.name] == "x"', '":"w-start"}\n    gave false'),
        ("tools.read_note.items", '[{"key": args.name, "content": data}]', '"content":{"text":'),
    ],
)
async def test_a_wrong_expression_is_shown_with_what_it_saw(backend, tmp_path, path, source, shown):
    store = backend.store(policy=demo_with(path, source))
    done = await probe(tmp_path, store, "--yes", "--json")
    assert (done.returncode, json.loads(done.stdout)["passed"]) == (1, False)
    assert re.search(rf"team.pack.yaml:\d+: {path}: {re.escape(source)}", done.stderr)
    assert shown in done.stderr
    assert backend.notes == {}


async def test_a_pack_that_lets_updates_be_lost_fails(backend, tmp_path):
    pack = demo_with("tools.write_note.kind", "append")
    del pack["tools"]["read_note"]["items"], pack["tools"]["write_note"]["merge"]
    done = await probe(tmp_path, backend.store(policy=pack), "--yes")
    assert done.returncode == 1
    assert "the second wins; nobody is told (FAILS)" in done.stdout


@pytest.mark.parametrize(
    ("restore", "status", "ok", "answer"),
    [
        ([], 0, None, "no: the pack has no `restore`"),
        (DEMO["lookup"]["restore"][1:], 0, None, "no: the store's tools cannot write it back"),
        ([{**DEMO["lookup"]["restore"][0], "arguments": WRONG_TEXT}], 1, False, "no: not_applied"),
    ],
)
async def test_only_a_revert_that_goes_wrong_fails(backend, tmp_path, restore, status, ok, answer):
    store = backend.store(policy=demo_with("lookup.restore", restore))
    done = await probe(tmp_path, store, "--yes", "--json")
    found = json.loads(done.stdout)["questions"]["f"]["gateway"]
    assert (done.returncode, found["ok"], backend.notes) == (status, ok, {})
    assert found["answer"].startswith(answer)


@pytest.mark.parametrize(
    ("items", "answer"),
    [
        ({"records": "[]"}, "does not list most of the items"),
        ({"records": "data.names", "content": "record"}, "no: the scan missed it"),
        ({"records": "data.notes"}, "`data.notes` failed"),
    ],
)
async def test_a_scan_that_would_miss_a_change_fails(backend, tmp_path, items, answer):
    page = {"tool": "list_notes", "items": [items | {"target": '{"key": record}'}]}
    store = backend.store(policy=demo_with("scan.pages", [page]))
    done = await probe(tmp_path, store, "--yes", "--json")
    found = json.loads(done.stdout)["questions"]["g"]["gateway"]
    assert (done.returncode, found["ok"], backend.notes) == (1, False, {})
    assert answer in found["answer"]


async def test_the_wait_for_a_slow_store_is_measured(backend, tmp_path):
    def slow(seen):
        if seen.arguments["text"] == "w-seen0":
            asyncio.get_running_loop().call_later(0.3, backend.serve, seen)
            return result({"saved": True})
        return None

    backend.always["write_note"] = slow
    store = backend.store(policy=demo_with("visible_within", "30s"))
    done = await probe(tmp_path, store, "--yes", "--json")
    seen = json.loads(done.stdout)["questions"]["c"]
    assert seen["direct"]["seconds"] > seen["gateway"]["seconds"] == 0


async def test_a_read_that_finds_another_item_never_becomes_a_target(backend, tmp_path):
    backend.notes["mine"] = "kept"
    backend.always["read_note"] = lambda _: result({"name": "mine", "text": "kept"})
    backend.once("write_note", lambda _: web.Response(status=500))  # It may have been made.
    pack = demo_with("probe.remove.arguments", '{"name": data.name}')
    done = await probe(tmp_path, backend.store(policy=pack), "--yes")
    assert (done.returncode, backend.notes) == (1, {"mine": "kept"})
    assert "Not removed" in done.stderr


async def test_an_interrupted_probe_removes_its_item(backend, tmp_path, processes):
    async def interrupted(seen):
        if seen.arguments["text"].endswith("w-007"):
            process.send_signal(signal.SIGTERM)
            await asyncio.sleep(1)  # so that this write is still to land
            landed.set()

    backend.always["write_note"], landed = interrupted, asyncio.Event()
    config = write_config(tmp_path / "probed.yaml", {"team": backend.store()})
    process = processes.start(*GATEWAY, "probe", "-c", config, "team", "--yes")
    assert await asyncio.to_thread(process.wait, 60) == 130
    await landed.wait()
    assert backend.notes == {}


@pytest.mark.parametrize(
    ("settings", "told"),
    [
        ({"policy": "none"}, "has no pack"),
        ({"read_only": True}, "is read-only"),
        ({"policy": demo_with("probe", None)}, "add `probe`"),
        ({"policy": demo_with("tools.delete_note", None)}, "it calls `delete_note`"),
        ({"policy": demo_with("probe.remove.arguments", "{}")}, "does not name the scratch item"),
    ],
)
async def test_a_store_that_cannot_be_probed_is_left_alone(backend, tmp_path, settings, told):
    done = await probe(tmp_path, backend.store(**settings), "--yes")
    assert (done.returncode, told in done.stderr, backend.seen) == (1, True, []), done.stderr
