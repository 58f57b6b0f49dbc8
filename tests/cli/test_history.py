"""The commands that show, revert, forget and suspend, as an operator runs them."""

import argparse
import asyncio
import json
import re
import signal
import zlib
from contextlib import suppress

import pytest

from gateway.cli.look import history, show
from gateway.cli.repair import forget, resume, revert, suspend
from gateway.failure import Failure
from tests.cli.commands import invoke
from tests.support.gateways import server_memory
from tests.support.operator import correct, entity, graph, put, relation

BOBS = ("team", "--principal", "bob", "--since", "1h")


@pytest.fixture
async def gateway(serve, backend):
    """Alice wrote a note, and bob spoiled it."""
    gateway = await serve(backend.store(history={}))
    await put(gateway.alice, "note", "a\r\ngood\r\n")
    await asyncio.sleep(0.002)
    await put(gateway.bob, "note", "a\r\nbad\x1b[2J")
    return gateway


async def run(gateway, command, *arguments):
    return await invoke(command, "-c", gateway.config, *arguments)


async def test_history_shows_what_each_write_changed(gateway):
    _, printed = await run(gateway, history, "team", "note", "--diff")
    alices, bobs = printed.split(" bob ")
    assert "@@ created @@" in alices and "    +good\n" in alices
    assert "    -good\n    +bad\\x1b[2J\n" in bobs


async def test_show_prints_the_content_exactly_or_says_why_not(gateway, capsysbinary):
    async def shown(*arguments):
        parser = argparse.ArgumentParser()
        show.add_arguments(parser)
        await show.run(parser.parse_args(["-c", str(gateway.config), "team", *arguments]))
        return capsysbinary.readouterr().out

    first, _ = await gateway.journal()
    assert await shown("note") == b"a\r\nbad\x1b[2J"
    assert await shown("note", "--at", first["time"]) == b"a\r\ngood\r\n"
    assert await shown("note", "--revision", first["after"]["note"]) == b"a\r\ngood\r\n"
    for arguments, why in [
        (("note", "--at", "1h"), "was absent"),
        (("note", "--revision", "0" * 16), "not known: the content was not kept"),
        (("other",), "not known: no write"),
    ]:
        with pytest.raises(Failure, match=why):
            await shown(*arguments)


async def test_revert_shows_its_changes_and_makes_them_only_when_told(gateway, backend):
    status, printed = await run(gateway, revert, *BOBS, "--dry-run")
    assert status == 0 and "    +good\n" in printed and "1 to put back" in printed
    with pytest.raises(Failure, match="--yes"):
        await run(gateway, revert, *BOBS)
    assert "bad" in backend.notes["note"]

    await put(gateway.bob, "taken\nover", "bad")
    await put(gateway.carol, "taken\nover", "mine")
    status, printed = await run(gateway, revert, *BOBS, "--yes")
    assert status == 1 and printed.endswith("1 put back, 0 with nothing to undo, 1 left.\n")
    assert "left: taken\\nover: it collides" in printed
    assert backend.notes == {"note": "a\r\ngood\r\n", "taken\nover": "mine"}


async def test_revert_takes_a_key_back_to_a_time_or_undoes_one_entry(gateway, backend):
    first, _ = await gateway.journal()
    await run(gateway, revert, "team", "--key", "note", "--at", first["time"], "--yes")
    assert backend.notes["note"] == "a\r\ngood\r\n"
    entry = (await gateway.journal(key="note"))[-1]["id"]
    status, printed = await run(gateway, revert, "team", "--entry", entry, "--yes", "--json")
    assert (status, json.loads(printed)["restored"]) == (0, 1)
    assert "bad" in backend.notes["note"]


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        (("taem", "--entry", "1"), "did you mean `team`"),
        (("team", "--entry", "1"), "has no entry"),
        (("team", "--principal", "bob"), "with `since`"),
        ((*BOBS, "--until", "2h"), "earlier than"),
        ((*BOBS, "--json"), "--dry-run or --yes"),
    ],
)
async def test_a_revert_that_makes_no_sense_is_explained(gateway, arguments, why):
    with pytest.raises(Failure, match=why):
        await run(gateway, revert, *arguments)


async def test_a_store_without_history_says_so(serve, backend):
    gateway = await serve(backend.store())
    await put(gateway.bob, "note", "bad")
    assert "no `history` setting" in (await run(gateway, history, "team", "note", "--diff"))[1]
    with pytest.raises(Failure, match="set `history`"):
        await run(gateway, revert, *BOBS, "--yes")


async def test_suspend_works_while_the_config_file_is_broken(gateway, capsys):
    gateway.config.write_text("stores: [")
    assert (await run(gateway, suspend, "bob"))[1].startswith("bob is suspended")
    assert (await gateway.bob.call("write_note", name="new", text="x")).outcome == "forbidden"
    assert (await put(gateway.alice, "new", "x")).outcome == "applied"
    assert await gateway.api("suspended") == {"principals": ["bob"]}
    assert await gateway.metric("coherence_suspended_principals") == 1
    assert not capsys.readouterr().err
    await run(gateway, suspend, "bbo")
    assert "check the spelling" in capsys.readouterr().err

    assert (await run(gateway, resume, "bob"))[1] == "bob is resumed.\n"
    assert (await put(gateway.bob, "new", "y")).outcome == "applied"
    [entry] = await gateway.journal(outcome="resumed")
    assert entry["subject"] == "bob" and entry["principal"].startswith("system:")
    assert await gateway.metric("coherence_actions_total", action="suspended") == 2


async def test_the_commands_work_with_no_gateway_running(spawn, backend):
    gateway = await spawn(backend.store(history={}))
    backend.notes["note"] = "good"
    await put(gateway.bob, "note", "secret")
    gateway.process.send_signal(signal.SIGTERM)
    await gateway.exited()

    await run(gateway, suspend, "bob")
    assert (await run(gateway, revert, *BOBS, "--yes"))[0] == 0
    assert (
        "Erased: 1 version," in (await run(gateway, forget, "team", "--match", "sec", "--yes"))[1]
    )
    assert backend.notes == {"note": "good"}
    await gateway.start()
    assert (await gateway.bob.call("write_note", name="new", text="x")).outcome == "forbidden"


async def test_the_commands_work_on_redis_from_another_machine(serve, backend, redis_server):
    gateway = await serve(backend.store(history={}), ledger={"url": redis_server.url})
    await put(gateway.bob, "note", "bad")
    (elsewhere := gateway.config.with_name("copy.yaml")).write_text(gateway.config.read_text())

    await invoke(suspend, "-c", elsewhere, "bob")
    assert (await gateway.bob.call("write_note", name="new", text="x")).outcome == "forbidden"
    assert (await invoke(revert, "-c", elsewhere, *BOBS, "--yes"))[0] == 0
    assert backend.notes == {}
    assert (await put(gateway.alice, "note", "good")).outcome == "applied"


def copies(files, text):
    """How often the text is in these files, as it is or inside any zlib stream."""
    found = 0
    for data in (file.read_bytes() for file in files):
        found += data.count(text.encode())
        for start in re.finditer(rb"\x78[\x01\x5e\x9c\xda]", data):
            with suppress(zlib.error):
                stream = data[start.start() : start.start() + 65536]
                found += zlib.decompressobj().decompress(stream).count(text.encode())
    return found


async def test_after_forget_no_file_of_the_ledger_has_the_text(serve, tmp_path):
    ledger = tmp_path / "ledger/ledger.db"
    ledger.parent.mkdir()
    gateway = await serve(
        server_memory(tmp_path, history={}), ledger={"url": f"sqlite:///{ledger}"}
    )
    alice, secret = gateway.alice, "Quillfeather"
    long = entity("Ada", f"is treated by {secret}", "and so on " * 100)
    await alice.call("create_entities", entities=[long, entity("Bo", f"knows {secret}")])
    assert b"treated by" not in b"".join(file.read_bytes() for file in ledger.parent.iterdir())
    assert copies(ledger.parent.iterdir(), f"treated by {secret}")

    await alice.call("create_entities", entities=[entity(secret), entity("Cy", "innocent")])
    await alice.call("create_relations", relations=[relation("Ada", secret)])
    assert (await alice.call("delete_entities", entityNames=[secret])).result["isError"]
    await correct(alice, [secret], "delete_entities", entityNames=[secret])
    deletions = [{"entityName": "Ada", "observations": long["observations"][:1]}]
    await correct(alice, ["Ada"], "delete_observations", deletions=deletions)
    before = await gateway.journal()
    revision = before[0]["after"]["Ada"]

    with pytest.raises(Failure, match="nothing was erased"):
        await run(gateway, forget, "team", "--match", secret)
    assert await gateway.journal() == before
    status, printed = await run(gateway, forget, "team", "--match", secret, "--yes")
    assert status == 0 and "then forget again:\n  Bo\nThis" in printed

    assert not copies(ledger.parent.iterdir(), secret)
    assert not copies(ledger.parent.iterdir(), revision)
    assert copies(ledger.parent.iterdir(), "innocent")
    assert await gateway.outcomes() == [*(entry["outcome"] for entry in before), "forgot"]
    status, printed = await run(gateway, revert, "team", "--entry", before[-1]["id"], "--yes")
    assert status == 1 and "forgotten" in printed


async def test_a_private_store_is_shown_reverted_and_forgotten_by_itself(serve, tmp_path):
    store = server_memory(tmp_path / "{principal}", history={}, per_principal=True)
    gateway = await serve({"mine": store})
    for agent in (gateway.alice, gateway.bob):
        await agent.call("create_entities", entities=[entity("Ada", "secret")])
    assert (
        '+observations: "secret"' in (await run(gateway, history, "mine/bob", "Ada", "--diff"))[1]
    )
    with pytest.raises(Failure, match="name one"):
        await run(gateway, revert, "mine", *BOBS[1:])
    with pytest.raises(Failure, match="nothing is on record"):
        await run(gateway, revert, "mine/bbo", *BOBS[1:])

    assert (await run(gateway, revert, "mine/bob", *BOBS[1:], "--yes"))[0] == 0
    assert not graph(tmp_path / "bob")[0] and graph(tmp_path / "alice")[0]
    assert "No private store" in (await run(gateway, forget, "mine", "--match", "secret"))[1]
    _, printed = await run(gateway, forget, "mine/alice", "--match", "secret", "--yes")
    assert "Erased: 1 version," in printed and "again:\n  Ada\nThis" in printed
