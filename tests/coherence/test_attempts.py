"""What a conflict tried is kept, within the history's rules."""

import pytest

from gateway.ledger.forget import erase
from tests.admin.credentials import bearer
from tests.support.gateways import token_entry

RULE = {"name": "pin", "pattern": r"PIN \d+"}


@pytest.fixture
def serve(serve):
    """The gateway's API is asked by one who may see content."""

    async def start(store, **more):
        tokens = [token_entry("olga", may=["view", "content"]), token_entry("vic", may=["view"])]
        gateway = await serve(store, admin={"listen": "127.0.0.1:0", "tokens": tokens}, **more)
        gateway.admin_headers = bearer("olga")
        return gateway

    return start


async def lose(gateway, text):
    """Have bob lose to alice, and return what is kept of his call."""
    base = (await gateway.alice.call("write_note", name="plan", text="Friday")).revision
    await gateway.alice.call("write_note", name="plan", text="Monday", if_match=base)
    report = (await gateway.bob.call("write_note", name="plan", text=text, if_match=base)).report
    assert report["outcome"] == "conflict"
    return report["entry"]


async def test_an_attempt_is_shown_until_it_is_forgotten(serve, backend, any_ledger):
    gateway = await serve(backend.store(history={}), ledger=any_ledger)
    entry = await lose(gateway, "Sunday")
    found = await gateway.api("attempt", entry=entry)
    assert (found["tool"], found["arguments"]["text"]) == ("write_note", "Sunday")
    erased = await erase(gateway.service.runtime.ledger, "team", match="Sunday")
    assert (erased.versions, erased.items) == (1, [])
    assert (await gateway.api("attempt", entry=entry))["arguments"] is None
    for who, asked, status in (("vic", entry, 403), ("olga", "none", 404)):
        url = f"{gateway.admin_url}/api/v1/attempt?entry={asked}"
        async with gateway.http.get(url, headers=bearer(who)) as response:
            assert response.status == status


@pytest.mark.parametrize(
    ("settings", "text"), [({}, "Sunday"), ({"history": {"item": 1024}}, "long " * 300)]
)
async def test_none_is_kept_without_history_or_over_its_limit(serve, backend, settings, text):
    gateway = await serve(backend.store(**settings))
    assert (await gateway.api("attempt", entry=await lose(gateway, text)))["arguments"] is None


async def test_none_is_kept_that_a_content_rule_matches(serve, backend):
    gateway = await serve(backend.store(history={}, refuse_content=[RULE]))
    backend.notes["plan"] = "PIN 1234"
    base = (await gateway.bob.call("read_note", name="plan")).revision
    backend.notes["plan"] = "PIN 1234\nby hand"
    lost = await gateway.bob.call("write_note", name="plan", text="PIN 1234\nmine", if_match=base)
    assert lost.outcome == "conflict"
    assert (await gateway.api("attempt", entry=lost.report["entry"]))["arguments"] is None
