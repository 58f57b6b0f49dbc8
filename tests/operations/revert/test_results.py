"""What a console needs of a revert: one chat's writes, others' later work, and what came of it."""

import asyncio
from contextlib import aclosing

import pytest

from gateway.cli.look import blame, history
from gateway.cli.repair import revert as command
from gateway.failure import Failure
from tests.cli.commands import invoke
from tests.support.operator import lines, put, revert, revisions
from tests.support.processes import eventually


@pytest.fixture
async def gateway(serve, backend):
    return await serve(backend.store(history={}))


async def test_one_chats_writes_are_undone_and_its_principals_others_stay(gateway, backend):
    backend.notes["note"] = ""
    for chat, text in (
        ("window-1a", "one\n"),
        ("window-2b", "one\ntwo\n"),
        ("window-1a", "0\none\ntwo\n"),
    ):
        seen = revisions(await gateway.bob.call("read_note", name="note"))
        headers = {"Coherence-Chat": chat}
        await gateway.bob.call(
            "write_note", name="note", text=text, if_match=seen, _headers=headers
        )
    config = ("-c", gateway.config, "team")
    assert "bob (chat window-2b)" in (await invoke(history, *config, "note"))[1]
    assert (await invoke(blame, *config, "note"))[1].count("bob (chat window-1a)") == 2
    with pytest.raises(Failure, match="2 chats"):
        await invoke(command, *config, "--chat", "window", "--yes")
    assert (await invoke(command, *config, "--chat", "window-1", "--yes"))[0] == 0
    assert backend.notes["note"] == "two\n"


async def test_both_is_asked_for_by_a_flag(gateway, backend):
    for agent, text in (
        (gateway.alice, "port: 1\n"),
        (gateway.bob, ""),
        (gateway.alice, "port: 2\n"),
    ):
        await put(agent, "note", text)
    asked = ("-c", gateway.config, "team", "--principal", "bob", "--since", "1h", "--yes")
    assert (await invoke(command, *asked))[0] == 1
    assert (await invoke(command, *asked, "--both"))[0] == 0
    assert backend.notes["note"] == "port: 1\nport: 2\n"


async def test_a_preview_shows_later_work_and_the_journal_tells_what_stands_undone(gateway):
    await put(gateway.alice, "note", "a\n")
    await put(gateway.bob, "note", "a\nP\n")
    await put(gateway.carol, "note", "a\nP\nhers\n")
    [item] = (await revert(gateway, dryRun=True, later=True))["items"]
    [later] = item["later"]
    assert later["principal"] == "carol" and later["changes"].endswith("+hers")

    result, [bobs] = await revert(gateway), item["entries"]
    undone = (await gateway.api("undone", store="team"))["undone"]
    assert undone.keys() == {bobs}
    assert (undone[bobs]["keys"], undone[bobs]["revert"]) == (["note"], result["id"])
    await revert(gateway, **result["undo"])
    assert bobs not in (await gateway.api("undone", store="team"))["undone"]


@pytest.mark.parametrize("stopped", [False, True])
async def test_a_detached_revert_outlives_its_connection_and_its_result_is_kept(
    gateway, backend, stopped
):
    backend.notes.update(good := {str(n): "good" for n in range(20)})
    for name in good:
        await put(gateway.bob, name, "bad")
    await put(gateway.carol, "0", "hers")
    gone = asyncio.Event()

    async def held(_):
        await gone.wait()

    backend.once("write_note", held)
    asked = {"principal": "bob", "since": "1h", "detach": True}
    async with aclosing(lines(gateway, "revert", **asked)) as answer:
        name = (await anext(answer))["id"]

    async def listed(*states):
        found = (await gateway.api("reverts", store="team", id=name))["reverts"]
        return [each for each in found if each["state"] in states]

    assert (await listed("running"))[0]["total"] == 20
    if stopped:
        headers = {"Authorization": f"Bearer {gateway.service.key}"}
        url = f"{gateway.admin_url}/api/v1/stop-revert"
        async with gateway.http.post(url, json={"id": name}, headers=headers) as response:
            assert response.status == 200
    gone.set()
    [ended] = await eventually(lambda: listed("done", "stopped"))
    assert ended["restored"] == [*backend.notes.values()].count("good")
    if stopped:
        assert ended["state"] == "stopped" and 0 < ended["restored"] < 19
    else:
        assert (ended["state"], ended["restored"], ended["keys"]) == ("done", 19, ["0"])
