"""A reviewer at the admin port."""

import pytest

from gateway.operations.readers import gaps
from gateway.stores import notices as mail
from gateway.stores import reads
from tests.support.gateways import token, token_entry

RIGHTS = {"dana": ["operate", "content"], "bob": ["operate", "content"], "olga": ["operate"]}
ADMIN = {
    "listen": "127.0.0.1:0",
    "tokens": [
        token_entry(f"operator-{name}", may=may) | {"principal": name}
        for name, may in RIGHTS.items()
    ],
}
BOBS = {"history": {}, "review": [{"who": ["bob"]}]}


@pytest.fixture(autouse=True)
def without_waiting(monkeypatch):
    """Gateways in this process hear of each other at once, and take no stall for a kill."""
    monkeypatch.setattr(mail, "_FRESH_SECONDS", 0)
    monkeypatch.setattr(gaps, "_ALIVE_MS", 60_000)
    monkeypatch.setattr(reads, "FLUSH_SECONDS", 0.1)


async def post(gateway, name, operator=None, status=200, **body):
    secret = token(f"operator-{operator}") if operator else gateway.service.key
    url, headers = f"{gateway.admin_url}/api/v1/{name}", {"Authorization": f"Bearer {secret}"}
    async with gateway.http.post(url, json=body, headers=headers) as response:
        assert response.status == status, await response.text()
        return await response.json()


async def held(gateway):
    return [hold["id"] for hold in (await post(gateway, "review/list"))["holds"]]


async def approve(gateway, reply, operator=None):
    assert reply.outcome == "held", reply.text
    told = await post(gateway, "review/approve", operator, ids=[reply.report["id"]])
    return told["results"][0]


async def show(gateway, reply):
    return await post(gateway, "review/show", id=reply.report["id"])


async def notices(agent, tool="list_notes", **arguments):
    return (await agent.call(tool, **arguments)).report.get("notices", [])
