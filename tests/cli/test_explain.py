import json
import re
from pathlib import Path

import pytest

from gateway.cli.authoring import explain, pin
from gateway.failure import Failure
from tests.cli.commands import invoke
from tests.front.provider import Provider
from tests.support.gateways import write_config
from tests.support.processes import cli, free_port

ACCESS = [
    {"who": ["alice", "bob"], "may": ["read"]},
    {"who": ["alice"], "may": ["add", "correct"], "keys": ["notes/*"]},
    {"who": ["bob"], "may": ["add"]},
]
NOTE = {"name": "notes/a", "text": "1"}


async def run(config, principal, tool, arguments=None, *flags):
    given = [] if arguments is None else [json.dumps(arguments)]
    return await invoke(explain, "-c", config, principal, tool, *given, *flags)


def cited(printed, topic):
    """The text of the line that the last finding on `topic` names, and its dotted path."""
    file, line, path = re.findall(rf"^{topic} .*\n +(\S+):(\d+): (\S+)", printed, re.M)[-1]
    return Path(file).read_text().splitlines()[int(line) - 1].strip(), path


@pytest.fixture
def offline(tmp_path):
    def write(**more):
        settings = {key: more.pop(key) for key in ("auth",) if key in more}
        store = {"url": f"http://127.0.0.1:{free_port()}/mcp", "policy": "demo", "access": ACCESS}
        return write_config(tmp_path / "gateway.yaml", {"team": store | more}, **settings)

    return write


@pytest.mark.parametrize("more", [{}, {"mode": "observe"}, {"read_only": True}], ids=str)
async def test_it_agrees_with_a_running_gateway_and_sends_no_write(serve, backend, more):
    rules = [{"name": "own", "pattern": "secret"}]
    gateway = await serve(backend.store(access=ACCESS, refuse_content=rules, **more))
    calls = [
        ("read_note", {"name": "notes/old"}),
        ("write_note", NOTE),
        ("write_note", NOTE | {"name": "other"}),
        ("write_note", NOTE | {"name": "notes/old"}),
        ("write_note", NOTE | {"text": "a secret"}),
        ("write_note", NOTE | {"text": 1}),
        ("write_note", NOTE | {"colour": "red"}),
        ("delete_note", {"name": "notes/old"}),
    ]
    for principal in ("alice", "bob", "carol"):
        for tool, arguments in calls:
            backend.notes.clear()
            backend.notes["notes/old"] = "0"
            backend.seen.clear()
            status, printed = await run(gateway.config, principal, tool, arguments)
            assert not backend.calls("write_note") and not backend.calls("delete_note")
            served = await gateway.agent(principal).call(tool, **arguments)
            refused = served.result.get("isError", False)
            expected = f"refused, {served.outcome}" if refused else "allowed"
            assert f"decision   {expected}" in printed and status == refused, (principal, printed)


async def test_it_checks_a_revision_against_what_the_store_holds(serve, backend):
    gateway = await serve(backend.store())
    revision = (await gateway.alice.call("write_note", **NOTE)).revision
    correction = NOTE | {"text": "2", "if_match": revision}
    assert (await run(gateway.config, "alice", "write_note", correction))[0] == 0
    backend.notes["notes/a"] = "3"
    _, printed = await run(gateway.config, "alice", "write_note", correction)
    assert "refused, conflict (stale)" in printed


async def test_with_the_server_down_it_names_the_grant_and_the_packs_line(offline):
    config = offline()
    done = await cli("explain", "-c", config, "alice", "write_note", json.dumps(NOTE))
    assert done.returncode == 0 and done.stdout.endswith("decision   allowed\n")
    assert cited(done.stdout, "access") == ("- who:", "stores.team.access[1]")
    assert cited(done.stdout, "pack") == ("write_note:", "tools.write_note")
    assert "not checked against its schema" in done.stdout and "unchecked" in done.stdout
    assert not (config.parent / "ledger.db").exists()


@pytest.mark.parametrize(
    ("more", "call", "topic", "path"),
    [
        ({}, ("alice", "write_note", NOTE | {"name": "other"}), "access", "stores.team.access[1]"),
        ({}, ("carol", "write_note", NOTE), "access", "stores.team.access"),
        ({}, ("bob", "delete_note"), "access", "stores.team.access"),
        ({}, ("alice", "delete_note", {"name": "notes/a"}), "pack", "tools.delete_note"),
        ({}, ("alice", "drop_all"), "pack", "tools"),
        ({"read_only": True}, ("alice", "write_note", NOTE), "access", "stores.team.read_only"),
        ({"pins": "none.json"}, ("alice", "read_note"), "pins", "stores.team.pins"),
        ({"policy": "none", "access": ACCESS[:1]}, ("bob", "any"), "pack", "stores.team.policy"),
        (
            {"refuse_content": ["private_key", "card_number"]},
            ("alice", "write_note", NOTE | {"text": "4111 1111 1111 1111"}),
            "content",
            "stores.team.refuse_content[1]",
        ),
    ],
)
async def test_a_refusal_names_its_line(offline, more, call, topic, path):
    status, printed = await run(offline(**more), *call)
    assert (status, cited(printed, topic)[1]) == (1, path)
    assert "decision   refused" in printed and "4111 1111" not in printed


async def test_with_the_server_down_arguments_are_checked_against_the_pins(offline, backend):
    await invoke(pin, "-c", offline(url=backend.url, pins="pins.json"), "team", "--accept")
    _, printed = await run(offline(pins="pins.json"), "alice", "write_note", NOTE | {"text": 1})
    assert "refused, invalid" in printed


async def test_a_jwt_caller_has_the_groups_and_scopes_given(offline):
    access = [{"who": ["group:readers"], "may": ["read"]}, {"who": ["scope:w"], "may": ["add"]}]
    config = offline(auth=Provider().auth(), access=access)
    assert (await run(config, "dora", "list_notes", {}, "--group", "readers"))[0] == 0
    assert (await run(config, "dora", "list_notes", {}, "--scope", "readers"))[0] == 1
    assert (await run(config, "dora", "write_note", NOTE, "--scope", "w"))[0] == 0
    assert "HTTP 403, insufficient_scope: w" in (await run(config, "dora", "write_note", NOTE))[1]
    with pytest.raises(Failure, match="no JWT can stand for `alice`"):
        await run(config, "alice", "list_notes", {}, "--group", "readers")


async def test_the_tool_is_routed_as_on_the_endpoint(tmp_path):
    def store(**more):
        return {"url": f"http://127.0.0.1:{free_port()}/mcp", "policy": "demo"} | more

    config = write_config(tmp_path / "gateway.yaml", {"a": store(), "b": store(prefix="b_")})
    for call, name in [(["list_notes"], "a"), (["b_list_notes"], "b")]:
        assert f"store      {name}," in (await run(config, "alice", *call))[1]
    assert "store      b," in (await run(config, "alice", "list_notes", {}, "--store", "b"))[1]
    with pytest.raises(Failure, match="No store offers"):
        await run(config, "alice", "c_list_notes")


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["nobody", "list_notes"], "would get 401"),
        (["alice", "list_notes", "{name: a}"], "not JSON"),
        (["alice", "list_notes", "[]"], "not an object"),
        (["alice", "list_notes", "--store", "teem"], "did you mean `team`"),
    ],
)
async def test_a_bad_question_is_told_what_is_wrong(offline, arguments, problem):
    with pytest.raises(Failure, match=problem):
        await invoke(explain, "-c", offline(), *arguments)


async def test_a_private_store_is_explained_as_the_callers_own(offline):
    access = [{"who": ["*"], "may": ["add", "correct"], "keys": ["{principal}/*"]}]
    url = f"http://127.0.0.1:{free_port()}/{{principal}}"
    config = offline(url=url, per_principal=True, access=access)
    status, printed = await run(config, "alice", "write_note", NOTE | {"name": "alice/a"})
    assert (status, cited(printed, "access")[1]) == (0, "stores.team.access[0]")
    assert "store      team/alice," in printed
    assert (await run(config, "bob", "write_note", NOTE | {"name": "alice/a"}))[0] == 1
