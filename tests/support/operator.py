"""An operator at the admin port, and agents that write as well-behaved ones do."""

import json
from contextlib import aclosing


async def lines(gateway, name, **body):
    """Each line of the answer to an operation on the store `team`, as it arrives."""
    headers = {"Authorization": f"Bearer {gateway.service.key}"}
    url = f"{gateway.admin_url}/api/v1/{name}"
    async with gateway.http.post(url, json={"store": "team"} | body, headers=headers) as response:
        assert response.status == 200, await response.text()
        async for line in response.content:
            yield json.loads(line)


async def revert(gateway, **selection):
    """The result, with its `items`. By default, of all that bob wrote."""
    if not selection.keys() & {"entry", "key", "all", "chat"}:
        selection = {"principal": "bob", "since": "1h"} | selection
    async with aclosing(lines(gateway, "revert", **selection)) as answer:
        told = [line async for line in answer]
    assert "result" in told[-1], told[-1]
    return told[-1]["result"] | {"items": [line["item"] for line in told if "item" in line]}


def revisions(reply):
    return ",".join(item["revision"] for item in reply.report.get("items", ()))


async def put(agent, name, text):
    """Make the demo server's note hold this text; or delete it."""
    seen = revisions(await agent.call("read_note", name=name))
    tool, more = ("delete_note", {}) if text is None else ("write_note", {"text": text})
    return await agent.call(tool, name=name, **more, **({"if_match": seen} if seen else {}))


async def correct(agent, names, tool, **arguments):
    """Call a tool of server-memory with the revisions of these entities and their relations."""
    while True:
        seen = revisions(await agent.call("open_nodes", names=names))
        reply = await agent.call(tool, **arguments, if_match=seen)
        if reply.outcome != "conflict":
            assert reply.outcome == "applied", reply.text
            return reply


def entity(name, *observations, kind="person"):
    return {"name": name, "entityType": kind, "observations": list(observations)}


def relation(source, target, kind="knows"):
    return {"from": source, "to": target, "relationType": kind}


def graph(directory):
    """What server-memory has on disk: each entity's type and observations, and the relations."""
    records = [*map(json.loads, (directory / "memory.jsonl").read_text().splitlines())]
    entities = {
        each["name"]: (each["entityType"], sorted(each["observations"]))
        for each in records
        if each["type"] == "entity"
    }
    relations = [(r["from"], r["relationType"], r["to"]) for r in records if "from" in r]
    assert len(entities) + len(relations) == len(records)
    return entities, sorted(relations)
