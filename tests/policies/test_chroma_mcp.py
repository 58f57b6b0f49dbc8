"""The pack chroma-mcp, on the real server."""

import asyncio
import json

import pytest

from tests.policies.probing import (
    KEPT,
    around,
    assert_names_every_tool,
    calls_sent,
    now,
    probe,
    ready,
    scanned,
)
from tests.policies.servers import chroma, revisions
from tests.support.operator import revert

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(1800)]

NOTES = {"collection_name": "notes"}


async def held(gateway, collection="notes"):
    found = json.loads(await around(gateway, "chroma_get_documents", collection_name=collection))
    rows = zip(found["ids"], found["documents"], found["metadatas"], strict=True)
    return {name: (text, json.dumps(metadata, sort_keys=True)) for name, text, metadata in rows}


async def test_the_probe_passes(tmp_path):
    direct, left = await probe(tmp_path, chroma(tmp_path))
    assert (direct["a"]["winner"], direct["a"]["told"], left) == ("second", False, [])


async def test_documents_are_guarded_merged_and_put_back(serve, tmp_path):
    gateway = await ready(serve, chroma(tmp_path) | KEPT)
    await assert_names_every_tool(gateway)
    alice, bob = gateway.alice, gateway.bob
    texts = ["one\ntwo\nthree\n", "\ufeff a\0b\r\n", ""]
    metadatas = [{"n": 1, "f": 1.0, 'a "b"': ["x"]}, {"on": True}, {"n": 0.1}]
    ids = ["plan", "a/b: 'c'", "gone"]
    made = await alice.call(
        "chroma_add_documents", **NOTES, ids=ids, documents=texts, metadatas=metadatas
    )
    assert made.outcome == "applied"
    again = await bob.call("chroma_add_documents", **NOTES, ids=["plan"], documents=["lost"])
    assert again.report["reason"] == "exists"
    assert (await bob.call("chroma_get_documents", **NOTES)).report["items"] == made.report["items"]
    found = await bob.call("chroma_query_documents", **NOTES, query_texts=["one", "two"])
    assert sorted(found.report["items"], key=str) == sorted(made.report["items"], key=str)
    part = await bob.call("chroma_get_documents", **NOTES, include=["documents"])
    assert part.report["items"] == []
    missing = await bob.call("chroma_update_documents", **NOTES, ids=["no"], documents=["lost"])
    assert missing.outcome == "precondition_required"

    good, seen = await held(gateway), NOTES | {"if_match": revisions(made)}
    for agent, text in ((bob, "1\ntwo\nthree\n"), (alice, "one\ntwo\n3\n")):
        edit = await agent.call("chroma_update_documents", **seen, ids=["plan"], documents=[text])
        assert edit.outcome == "applied"
    assert (await held(gateway))["plan"][0] == "1\ntwo\n3\n"
    labels = {"ids": ids[1:2], "metadatas": [{"on": None, 'new "one"': 2}]}
    assert (await bob.call("chroma_update_documents", **seen, **labels)).outcome == "applied"
    assert (await bob.call("chroma_delete_documents", **seen, ids=["gone"])).outcome == "applied"
    await bob.call("chroma_add_documents", collection_name="other", ids=["plan"], documents=["x"])
    assert (await revert(gateway))["left"] == 0
    good["plan"] = ("one\ntwo\n3\n", good["plan"][1])
    assert (await held(gateway), await held(gateway, "other")) == (good, {})

    await scanned(gateway)
    before = now()
    await around(gateway, "chroma_delete_collection", **NOTES)
    assert await scanned(gateway) == (0, 0, 0, 3)
    for name in ids:
        assert (await revert(gateway, key=f"notes/{name}", at=before))["left"] == 0
    assert await held(gateway) == good


async def test_writes_that_wait_are_one_call_and_a_scan_turns_pages(serve, tmp_path, monkeypatch):
    gateway = await ready(serve, chroma(tmp_path) | KEPT)
    sent = calls_sent(gateway, monkeypatch)

    async def everyone(tool, *arguments):
        sent.clear()
        places = [{"collection_name": f"notes{n % 2}", "ids": [f"d{n // 2}"]} for n in range(8)]
        calls = zip(places, arguments, strict=True)
        replies = await asyncio.gather(*(gateway.bob.call(tool, **a, **b) for a, b in calls))
        assert {(each.outcome, " 1 documents" in each.text) for each in replies} == {
            ("applied", True)
        }
        assert len(sent) < 8
        return [{"if_match": revisions(each)} for each in replies]

    texts = [{"documents": [f"text {n}"], "metadatas": [{"n": n}]} for n in range(8)]
    seen = await everyone("chroma_add_documents", *texts)
    assert (await held(gateway, "notes1"))["d3"] == ("text 7", '{"n": 7}')
    seen = await everyone("chroma_update_documents", *(s | {"documents": ["new"]} for s in seen))
    await everyone("chroma_delete_documents", *seen)

    many = [str(n) for n in range(201)]
    await around(gateway, "chroma_add_documents", **NOTES, ids=many, documents=many)
    assert await scanned(gateway) == (201, 0, 0, 0)
