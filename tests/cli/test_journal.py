"""`journal`, `history` and /api/v1/journal, beside a gateway that is running."""

import csv
import io
import json
import signal
from argparse import ArgumentParser
from contextlib import redirect_stdout

import pytest

from gateway.cli.look import history, journal
from gateway.ledger.base import Closing
from tests.ledger import kit
from tests.support.gateways import EVERYTHING, token_entry, write_config
from tests.support.processes import GATEWAY, cli, eventually

STORY = ["applied", "applied", "conflict", "drift", "applied", "applied"]


async def tell_story(gateway, backend):
    """alice creates, bob corrects, alice loses, someone goes around, carol deletes."""
    first = (await gateway.alice.call("write_note", name="plan", text="secret 1")).revision
    await gateway.bob.call("write_note", name="plan", text="secret 2", if_match=first)
    await gateway.alice.call("write_note", name="plan", text="secret 3", if_match=first)
    backend.notes["plan"] = "secret 4"
    current = (await gateway.carol.call("read_note", name="plan")).revision
    await gateway.carol.call("delete_note", name="plan", if_match=current)
    await gateway.bob.call("write_note", name="other", text="secret 5")
    entries = await gateway.journal()
    assert [entry["outcome"] for entry in entries] == STORY
    return entries


async def output(gateway, command, *arguments):
    """In this process, which saves a second each time."""
    module, parser = {"journal": journal, "history": history}[command], ArgumentParser()
    module.add_arguments(parser)
    with redirect_stdout(io.StringIO()) as printed:
        assert await module.run(parser.parse_args(["-c", str(gateway.config), *arguments])) == 0
    return printed.getvalue()


async def exported(gateway, *filters):
    lines = await output(gateway, "journal", "--format", "jsonl", *filters)
    return [json.loads(line) for line in lines.splitlines()]


@pytest.fixture
async def gateway(serve, backend):
    return await serve(backend.store())


async def test_the_command_and_every_paging_of_the_api_give_the_same_entries(
    serve, backend, any_ledger
):
    gateway = await serve(backend.store(), ledger=any_ledger)
    entries = await tell_story(gateway, backend)
    assert await exported(gateway) == entries
    assert "secret" not in json.dumps(entries)
    for order, expected in (("oldest", entries), ("newest", entries[::-1])):
        for limit in (1, 4, 6):
            pages = [await gateway.api("journal", order=order, limit=limit)]
            while cursor := pages[-1]["next"]:
                pages.append(await gateway.api("journal", order=order, limit=limit, cursor=cursor))
            assert [entry for page in pages for entry in page["entries"]] == expected
            assert len(pages[0]["entries"]) == limit


async def test_filters_combine_as_they_do_in_the_api(gateway, backend):
    entries = await tell_story(gateway, backend)
    between = {"since": entries[1]["time"], "until": entries[4]["time"]}
    for filters, expected in (
        ({"store": "team", "key": "plan", "principal": "bob"}, [entries[1]]),
        ({"outcome": "conflict"}, [entries[2]]),
        (between, [e for e in entries if between["since"] <= e["time"] <= between["until"]]),
    ):
        flags = [f"--{name}={value}" for name, value in filters.items()]
        assert await exported(gateway, *flags) == await gateway.journal(**filters) == expected


async def test_entries_are_found_by_tool_prefix_chat_and_lane(gateway, backend):
    entries = await tell_story(gateway, backend)
    await gateway.service.runtime.ledger.append("team", Closing(kit.entry(chat="window 2")))
    [chatted] = await gateway.journal(chat="window 2")
    assert await exported(gateway, "--chat", "window 2") == [chatted]
    assert await gateway.journal(tool="delete_note") == [entries[4]]
    assert await gateway.journal(key_prefix="oth", tool="write_note") == [entries[5]]
    assert await gateway.journal(lane="writes") == [*entries[:2], *entries[3:], chatted]


async def test_the_table_and_csv_have_a_row_for_each_entry(gateway, backend):
    entries = await tell_story(gateway, backend)
    heading, *lines = (await output(gateway, "journal")).splitlines()
    assert [line.split()[1] for line in lines] == [entry["id"] for entry in entries]
    assert lines[2][heading.index("OUTCOME") :] == "conflict (stale)  plan"

    rows = list(csv.DictReader(io.StringIO(await output(gateway, "journal", "--format=csv"))))
    assert len(rows) == len(entries)
    for row, entry in zip(rows, entries, strict=True):
        for field, value in entry.items():
            assert (
                row[field] if isinstance(value, str) else json.loads(row[field] or "null")
            ) == value


async def test_history_shows_each_revision_and_its_writer(gateway, backend):
    entries = await tell_story(gateway, backend)
    one, two, around = (entries[n]["after"]["plan"] for n in (0, 1, 3))
    lines = (await output(gateway, "history", "team", "plan")).splitlines()
    assert [line.split()[2:] for line in lines] == [
        ["WRITER", "TOOL", "OUTCOME", "BEFORE", "AFTER"],
        ["alice", "write_note", "applied", "absent", one],
        ["bob", "write_note", "applied", one, two],
        ["-", "-", "drift", two, around],
        ["carol", "delete_note", "applied", around, "absent"],
    ]
    nothing = await cli("history", "-c", gateway.config, "team", "Plan")
    assert (nothing.returncode, nothing.stdout) == (0, "")
    assert "No write to this key" in nothing.stderr


async def test_a_callers_text_can_neither_steer_a_terminal_nor_be_a_formula(serve, backend):
    names = ["=1+1", "+1", "-1", "@SUM(A1)", " =1"]
    key = 'é\x1b[2J\n\r\x9b\u202e\u2028,"=x'
    auth = {"tokens": [token_entry(name) for name in names]}
    gateway = await serve(backend.store(access=EVERYTHING), auth=auth)
    for name in names:
        await gateway.agent(name).call("write_note", name=key, text="text")

    table, changes = await output(gateway, "journal"), await output(gateway, "history", "team", key)
    sheet, lines = [await output(gateway, "journal", "--format", f) for f in ("csv", "jsonl")]
    for text, count in ((table, 6), (changes, 2), (sheet, 6), (lines, 5)):
        assert text.replace("\n", "").isprintable() and text.count("\n") == count
    assert r"é\x1b[2J\n" in table
    rows = list(csv.DictReader(io.StringIO(sheet)))
    assert [row["principal"] for row in rows] == [f"'{name}" for name in names]
    assert json.loads(rows[0]["keys"]) == json.loads(lines.splitlines()[0])["keys"] == [key]


async def test_follow_prints_each_entry_once_even_across_an_outage(
    serve, backend, redis_server, processes, tmp_path
):
    store = backend.store(timeouts={"write": 2, "settle": 0})
    gateway, log = await serve(store, ledger={"url": redis_server.url}), tmp_path / "followed"
    await gateway.alice.call("write_note", name="before", text="text")
    command = ("journal", "-c", gateway.config, "--follow", "--format=jsonl", "--outcome=applied")
    follower = processes.start(*GATEWAY, *command, log=log)
    await eventually(lambda: "before" in log.read_text(), 60)
    redis_server.kill()
    await eventually(lambda: "waiting for it" in log.read_text())
    redis_server.start()

    async def applied():
        return not (await gateway.bob.call("write_note", name="later", text="x")).result.get(
            "isError"
        )

    await eventually(applied)
    await eventually(lambda: "later" in log.read_text())
    follower.send_signal(signal.SIGINT)
    await eventually(follower.poll)
    first, _, second = log.read_text().splitlines()
    assert [json.loads(first), json.loads(second)] == await gateway.journal(outcome="applied")


async def test_a_store_is_known_by_the_config_or_by_its_entries(gateway, backend, tmp_path):
    await gateway.alice.call("write_note", name="n", text="text")
    renamed = write_config(tmp_path / "renamed.yaml", {"crew": backend.store()})
    assert "alice" in (await cli("journal", "-c", renamed, "--store", "team")).stdout
    done = await cli("journal", "-c", renamed, "--store", "crow")
    assert done.returncode == 1 and "`crew`" in done.stderr
    assert await exported(gateway, "--store", "*") == []


async def test_bad_input_names_its_cause(backend, redis_server, tmp_path):
    stores, down = {"team": backend.store()}, {"url": redis_server.url}
    redis_server.kill()
    unused = write_config(tmp_path / "sqlite.yaml", stores)
    for arguments, message in (
        ([unused], "there is no ledger at"),
        ([unused, "--since", "whenever"], "--since: must be an age"),
        ([write_config(tmp_path / "redis.yaml", stores, ledger=down)], "cannot be reached"),
    ):
        done = await cli("journal", "-c", *arguments)
        assert done.returncode and message in done.stderr
    assert not (tmp_path / "ledger.db").exists()


@pytest.mark.parametrize("query", ["limit=0", "cursor=x", "outcome=lost", "since=x", "stor=team"])
async def test_the_api_refuses_a_bad_parameter(gateway, query):
    assert await gateway.status(f"/api/v1/journal?{query}") == 400
