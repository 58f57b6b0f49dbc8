import json

import pytest

from tests.admin.credentials import bearer
from tests.support.gateways import token_entry
from tests.support.operator import put

RIGHTS = {"viewer": [], "reader": ["content"], "doer": ["operate"], "both": ["content", "operate"]}
ITEM = {"store": "team", "key": "note"}
BOBS = {"store": "team", "principal": "bob", "since": "1h"}


@pytest.fixture
async def ask(serve, backend, http):
    """Bob has changed a note. `await ask(operator, "METHOD route", ...)` gives status and text."""
    tokens = [token_entry(name, may=["view", *may]) for name, may in RIGHTS.items()]
    admin = {"listen": "127.0.0.1:0", "tokens": tokens}
    gateway = await serve(backend.store(history={}), admin=admin)
    backend.notes["note"] = "good\n"
    await put(gateway.bob, "note", "bad\n")

    async def request(operator, route, given=None):
        method, name = route.split()
        how = {"params" if method == "GET" else "data" if type(given) is bytes else "json": given}
        url = f"{gateway.admin_url}/api/v1/{name}"
        async with http.request(method, url, headers=bearer(operator), **how) as response:
            return response.status, await response.text()

    return request


async def test_each_route_needs_its_rights(ask):
    for route, given, allowed in [
        ("GET suspended", {}, "viewer reader doer both"),
        ("GET item", ITEM, "reader both"),
        ("GET diff", ITEM | {"before": "absent", "after": "absent"}, "reader both"),
        ("GET blame", ITEM, "reader both"),
        ("GET reverts", {"store": "team"}, "viewer reader doer both"),
        ("GET undone", {"store": "team"}, "viewer reader doer both"),
        ("POST suspend", {"principal": "bob"}, "doer both"),
        ("POST resume", {"principal": "bob"}, "doer both"),
        ("POST revert", BOBS, "doer both"),
        ("POST forget", ITEM, "both"),
    ]:
        assert (await ask("bob", route, given))[0] == 401
        for name in RIGHTS:
            assert (await ask(name, route, given))[0] == (200 if name in allowed else 403), route


async def test_a_preview_has_diffs_only_for_one_who_may_see_content(ask):
    assert "+good" in (await ask("both", "POST revert", BOBS | {"dryRun": True}))[1]
    _, text = await ask("doer", "POST revert", BOBS | {"dryRun": True})
    assert '"state":"pending"' in text and "good" not in text


async def test_an_item_comes_with_its_last_write_whose_diff_can_be_asked_for(ask):
    item = json.loads((await ask("reader", "GET item", ITEM))[1])
    assert (item["content"], item["entry"]["principal"]) == ("bad\n", "bob")
    sides = {side: item["entry"][side]["note"] for side in ("before", "after")}
    diff = json.loads((await ask("reader", "GET diff", ITEM | sides))[1])
    assert diff["changes"].endswith("-good\n+bad")
    assert (await ask("reader", "GET diff", ITEM | sides | {"before": "0"}))[
        1
    ] == '{"changes":null}'
    earlier = json.loads((await ask("reader", "GET item", ITEM | {"at": "1h"}))[1])
    assert earlier["content"] == "good\n" and "nothing is on record" in earlier["note"]


async def test_a_bad_request_is_explained_and_changes_nothing(ask, backend):
    for route, given, status, why in [
        ("GET item", {"store": "team"}, 400, "`key` is missing"),
        ("GET item", ITEM | {"at": "noon"}, 400, "must be an age"),
        ("GET item", ITEM | {"store": "taem"}, 404, "did you mean"),
        ("POST revert", b"{", 400, "JSON object"),
        ("POST revert", [], 400, "JSON object"),
        ("POST revert", BOBS | {"dry_run": True}, 400, "`dry_run`"),
        ("POST revert", BOBS | {"dryRun": "yes"}, 400, "`dryRun`"),
        ("POST revert?dryRun=true", BOBS, 400, "Unknown parameter"),
        ("POST revert", BOBS | {"key": "note"}, 400, "or `entry`"),
        ("POST revert", BOBS | {"since": "9999-12-31T23:59-23:00"}, 400, "`since`"),
        ("POST revert", {"store": "team", "all": True}, 400, "`all` with `at`"),
        ("POST revert", ITEM | {"at": "1h", "both": True}, 400, "`both` goes with"),
        ("POST revert", BOBS | {"store": "\ud800"}, 400, "`store`"),
        ("POST stop-revert", {"id": "1"}, 404, "has ended"),
        ("GET reverts", {}, 400, "`store` is missing"),
        ("POST forget", {"store": "team", "match": ""}, 400, "`match`"),
        ("POST forget", {"store": "team"}, 400, "one of `match` and `key`"),
        ("POST suspend", {"principal": 7}, 400, "`principal`"),
    ]:
        answered, text = await ask("both", route, given)
        assert answered == status and why in json.loads(text)["error"], (route, given)
    assert backend.notes == {"note": "bad\n"}


async def test_the_name_of_the_gateways_own_entries_is_no_store(ask):
    await ask("both", "POST suspend", {"principal": "bob"})
    for route, given in [
        ("POST scan", {}),
        ("POST revert", BOBS),
        ("POST forget", ITEM),
        ("GET item", ITEM),
        ("GET items", {}),
    ]:
        status, text = await ask("both", route, given | {"store": "*"})
        assert status == 404 and "there is no store" in text, route
    assert "suspended" in (await ask("both", "GET journal", {"store": "*"}))[1]
