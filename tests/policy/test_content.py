"""The rule `api_key`, rule files, and that rules test only what a write adds."""

import json
import random
import string

import pytest

from gateway.config.document import ConfigError
from gateway.config.load import load
from gateway.policy.content import BUILT_IN, KEY_RULES, ContentRule, matches
from gateway.stores.scan.scan import scan
from gateway.wire.jsontext import without
from tests.policy import false_alarms
from tests.support.gateways import server_filesystem, server_memory, write_config
from tests.support.operator import put, revert

RULES = {"refuse_content": [*KEY_RULES], "history": {}, "merge": True}


def made_up(length, alphabet=string.ascii_letters + string.digits):
    """Keys are made here, so that no scanner takes this file for a leak."""
    return "".join(random.Random(length).choices(alphabet, k=length))


KEY, OTHER = ("sk-" + "ant-api03-" + made_up(length) for length in (95, 96))


def found(rules, value):
    return [match.rule for match in matches(rules, value)]


@pytest.mark.parametrize(
    ("prefix", "length"),
    [
        *[("sk-ant-api03-", 95), ("sk-proj-", 156), ("sk-", 48), ("sk-or-v1-", 64), ("gsk_", 52)],
        *[("xai-", 80), ("pplx-", 48), ("hf_", 34), ("r8_", 37), ("xoxb-1234567890-", 36)],
        *[("xapp-1-", 60), ("sk_live_", 24), ("rk_live_", 99), ("whsec_", 32), ("sq0atp-", 22)],
        *[("ghp_", 36), ("glpat-", 20), ("npm_", 36), ("123456789:AA", 33), ("ATATT3", 186)],
    ],
)
def test_api_key_matches_a_key_and_not_talk_of_one(prefix, length):
    rules, key = [ContentRule(name="k", pattern=BUILT_IN["api_key"])], prefix + made_up(length)
    for text in (key, f"KEY={key};", f"_{key}_", json.dumps(f"a\n{key}")):
        assert found(rules, text) == ["k"]
    assert not found(rules, [f"keys start with {prefix}", f"{prefix}...", f"{prefix}YOUR_KEY"])
    assert not found(rules, "a task-" + "proj-with-a-long-name-of-many-words")


async def test_a_stored_secret_may_stay_or_go_and_none_may_be_added(serve, tmp_path, caplog):
    caplog.set_level("DEBUG", "gateway")
    access = [{"who": ["*"], "may": ["add", "correct"]}, {"who": ["alice", "bob"], "may": ["read"]}]
    gateway = await serve(server_filesystem(root := tmp_path / "files", access=access, **RULES))
    pem = "-----BEGIN RSA " + f"PRIVATE KEY-----\n{made_up(64)}\n-----END RSA PRIVATE KEY-----\n"
    stored = f"top\nkey: {KEY}\n\n{pem}\nend\n"

    async def attempt(change, agent=gateway.alice, name="f", content=stored):
        (root / "f").write_bytes(content.encode())
        read = (await gateway.alice.call("read_text_file", path="f")).revision
        more = {"path": name, "if_match": read if name == "f" else ""}
        if isinstance(change, str):
            reply = await agent.call("write_file", content=change, **more)
        else:
            edits = [{"oldText": change[0], "newText": change[1]}]
            reply = await agent.call("edit_file", edits=edits, **more)
        assert OTHER.encode() not in reply.raw
        return reply.report.get("reason", reply.outcome)

    for change in (
        stored.replace("top", "TOP"),
        stored.replace(f"key: {KEY}\n", ""),
        (KEY, "removed"),
        (f"top\nkey: {KEY}", f"TOP\nkey: {KEY}"),
        (pem, ""),
    ):
        assert await attempt(change) == "applied", change
        assert await attempt(change, content="\ufeff" + stored.replace("\n", "\r\n")) == "applied"
    for change in (
        stored + OTHER,
        stored + f"key: {KEY}\n",
        stored.replace(made_up(64), made_up(65)),
        (KEY, OTHER),
        (OTHER, OTHER + "\n"),
        ("end", f"key: {KEY}"),
    ):
        assert await attempt(change) == "content", change
    assert await attempt(stored, name="copy") == await attempt("x", name=OTHER) == "content"
    assert await attempt((KEY, "removed"), gateway.carol) == "content"  # She may not read.

    # A merge keeps the secret that is there, and does not bring back one that is gone.
    for theirs in (stored + "more\n", stored.replace("\n\n" + pem, "\n\n")):
        (root / "f").write_text(stored)
        read = (await gateway.bob.call("read_text_file", path="f")).revision
        for agent, text in ((gateway.bob, theirs), (gateway.alice, "new\n" + stored)):
            await agent.call("write_file", path="f", content=text, if_match=read)
        assert (root / "f").read_text() == "new\n" + theirs
    assert OTHER not in json.dumps(await gateway.journal()) + caplog.text


async def test_a_secret_leaves_the_graph_and_moves_to_no_other_entity(serve, tmp_path):
    entities = [("a", [KEY, f"old {KEY}"]), ("b", ["x"])]
    records = [
        {"type": "entity", "name": n, "entityType": "t", "observations": o} for n, o in entities
    ]
    (tmp_path / "memory.jsonl").write_text("\n".join(map(json.dumps, records)))
    alice = (await serve(server_memory(tmp_path, **RULES))).alice

    async def call(tool, **arguments):
        items = (await alice.call("read_graph")).report["items"]
        reply = await alice.call(tool, **arguments, if_match=",".join(i["revision"] for i in items))
        return reply.report.get("reason", reply.outcome)

    both = [{"entityName": "a", "contents": ["y"]}, {"entityName": "b", "contents": [KEY]}]
    assert await call("add_observations", observations=both) == "content"
    assert await call("replace_observation", entityName="b", old="x", new=KEY) == "content"
    assert await call("replace_observation", entityName="a", old=f"old {KEY}", new="y") == "applied"
    both = [{"entityName": "a", "observations": [KEY]}, {"entityName": "b", "observations": ["x"]}]
    assert await call("delete_observations", deletions=both) == "applied"
    assert KEY not in (tmp_path / "memory.jsonl").read_text()


REMEMBERING = RULES | {"preconditions": "remembered"}


async def test_an_item_with_a_secret_for_a_name_can_be_removed_once_it_is_on_record(
    serve, tmp_path
):
    entity = {"type": "entity", "name": KEY, "entityType": "t", "observations": []}
    (tmp_path / "memory.jsonl").write_text(json.dumps(entity))
    graph = await serve(server_memory(tmp_path, **REMEMBERING))
    await scan(graph.service.runtime.stores["team"])
    await graph.alice.call("read_graph")
    assert (await graph.alice.call("delete_entities", entityNames=[KEY])).outcome == "applied"
    again = await graph.alice.call("create_entities", entities=[without(entity, "type")])
    assert again.outcome == "forbidden"


async def test_a_file_may_leave_a_name_that_is_a_secret_and_none_may_take_it(serve, tmp_path):
    store = server_filesystem(tmp_path / "notes", **REMEMBERING)
    (file := tmp_path / "notes" / f"{KEY}.md").write_text("a\n")
    gateway = await serve(store)

    async def outcome(tool, **arguments):
        return (await gateway.alice.call(tool, **arguments)).outcome

    away = {"source": str(file), "destination": "clean.md"}
    await gateway.alice.call("read_text_file", path=str(file))
    assert await outcome("move_file", **away) == "forbidden"
    assert KEY not in json.dumps(await gateway.journal())

    await scan(gateway.service.runtime.stores["team"])
    copy = [{"oldText": "a", "newText": file.name}]
    assert await outcome("edit_file", path=str(file), edits=copy) == "forbidden"
    assert await outcome("move_file", **away) == "applied"
    await gateway.alice.call("read_text_file", path="clean.md")
    assert await outcome("move_file", source="clean.md", destination=str(file)) == "forbidden"
    assert [each.name for each in file.parent.iterdir()] == ["clean.md"]


async def test_a_revert_may_remove_or_keep_a_secret_and_puts_none_back(serve, backend):
    backend.notes.update(kept=f"{KEY}\na\n", removed=f"{KEY}\na\n")
    gateway = await serve(backend.store(history={}))
    await put(gateway.bob, "added", "a\n")
    await put(gateway.bob, "added", f"a\n{OTHER}\n")
    write_config(gateway.config, {"team": backend.store(**RULES)})
    await gateway.service.runtime.apply(load(gateway.config))
    for name, text in (("kept", f"{KEY}\nb\n"), ("removed", "a\n")):
        assert (await put(gateway.bob, name, text)).outcome == "applied"
    told = json.dumps(await revert(gateway))
    assert backend.notes == {"kept": f"{KEY}\na\n", "removed": "a\n"}, told
    assert "api_key" in told


RULE_FILE = r"""
title = "ours"
[allowlist]
paths = ['\.lock$']
stopwords = ["Example"]

[[rules]]
id = "ticket-token"
description = "A token of the ticket system"
regex = '''(?i)(ticket|tkt)_token\s*=\s*([a-z0-9]{12})'''
secretGroup = 2
entropy = 3
keywords = ["_TOKEN"]
  [[rules.allowlists]]
  regexTarget = "line"
  regexes = ['^# sample']
  [[rules.allowlists]]
  condition = "AND"
  paths = ['.*']
  regexes = ['.*']

[[rules]]
id = "only-in-such-files"
path = '\.env$'
regex = 'password'
"""


def with_file(tmp_path, text):
    if text is not None:
        (tmp_path / "rules.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    store = {"url": "http://127.0.0.1:1", "policy": "demo"}
    store["refuse_content"] = ["api_key", {"file": "rules.toml"}]
    config = write_config(tmp_path / "gateway.yaml", {"team": store})
    return load(config).settings.stores["team"].refuse_content


@pytest.mark.parametrize("saved", [RULE_FILE, "\ufeff" + RULE_FILE.replace("\n", "\r\n")], ids=len)
def test_a_rule_file_is_followed_as_gitleaks_would(tmp_path, saved):
    rules, secret = with_file(tmp_path, saved), "ticket_token = " + "abcdefgh1234"
    assert found(rules, {"text": f"a\n{secret} # gitleaks:allow\nb"}) == ["ticket-token"]
    harmless = ["ticket_token = " + "a" * 12, "ticket_token = example12345", "password"]
    assert found(rules, [*harmless, f"a\n# sample {secret}"]) == []


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (None, "cannot read"),
        ("[[rules]", "not TOML"),
        (b"\xff", "not TOML in UTF-8"),
        ("title = 'x'", "has no `\\[\\[rules"),
        ("[extend]\nuseDefault = true", "not followed"),
        ("[[rules]]\nid = 'a'\nregex = '(?=x)'", "rules.0.regex: not a pattern in RE2"),
        ("[[rules]]\nid = 'a'\nregex = 'x'\nsecretGroup = 1", "no group"),
        ("[[rules]]\nid = 'a'\nregex = 'x'\n[[rules.required]]\nid = 'b'", "not supported"),
        ("rules = 3", "rules: "),
    ],
)
def test_a_rule_file_that_cannot_be_followed_is_an_error(tmp_path, text, problem):
    with pytest.raises(ConfigError, match=rf"gateway.yaml:\d+: .*refuse_content\[1\].*{problem}"):
        with_file(tmp_path, text)


async def test_a_running_gateway_takes_a_changed_rule_file(serve, backend, tmp_path):
    (file := tmp_path / "rules.toml").write_text("[[rules]]\nid = 'one'\nregex = 'red'")
    gateway = await serve(backend.store(refuse_content=[{"file": "rules.toml"}]))
    assert "`one`" in (await gateway.alice.call("write_note", name="a", text="red")).text
    file.write_text("[[rules]]\nid = 'two'\nregex = 'blue'")
    await gateway.service.runtime.apply(load(gateway.config))
    assert "`two`" in (await gateway.alice.call("write_note", name="a", text="blue")).text
    assert (await gateway.alice.call("write_note", name="a", text="red")).outcome == "applied"


def test_false_alarms_are_counted_for_each_rule(tmp_path, capsys):
    (tmp_path / "rules.toml").write_text(RULE_FILE)
    (tmp_path / "a.md").write_text(f"{KEY}\nplain\n{OTHER}\n")
    false_alarms.main(["--rules", str(tmp_path / "rules.toml"), str(tmp_path)])
    report = capsys.readouterr().out
    assert "api_key: 2 lines" in report and "rules.toml: 0 lines" in report
