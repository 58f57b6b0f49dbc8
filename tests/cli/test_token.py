"""Tokens go into and out of a config file as people really write it."""

import asyncio
import hashlib
import json
import re
from datetime import UTC, datetime, timedelta

import pytest

from gateway.cli.team import token as command
from gateway.config.load import load
from gateway.failure import Failure
from tests.cli.commands import invoke
from tests.support.agent import Agent
from tests.support.processes import cli, eventually

A, B = "a" * 64, "b" * 64
STORE = 'url: "http://127.0.0.1:1/mcp", policy: demo'
STORES = f'stores:  # one\n  team: {{{STORE}, access: [{{who: ["*"], may: [read]}}]}}\n'
ALICE, BOB = f'{{principal: alice, sha256: "{A}"}}', f'{{principal: bob, sha256: "{B}"}}'
FILES = {
    "block": f"# top\nauth:\n  tokens:  # é\n    - {ALICE}  # hers\n"
    f"    # his\n    - {BOB}\n\n{STORES}",
    "indentless": f"{STORES}auth:\n  tokens:\n  - {ALICE}\n  - {BOB} # end",
    "long": f"auth:\n  tokens:\n    - principal: alice  # hers\n"
    f"      # since May\n      sha256: {A}\n"
    f"    -\n      principal: bob\n      sha256: {B}\n# next\n{STORES}",
    "flow": f"auth: {{tokens: [{ALICE}, {BOB}]}}  # both\n{STORES}",
    "flow, tall": f"auth:\n  tokens: [\n    {ALICE},  # hers\n    {BOB},  # his\n  ]\n{STORES}",
    "flow, no last comma": f"auth:\n  tokens: [{ALICE},  # hers\n    {BOB}  # his\n  ]\n{STORES}",
    "json": f'{{"auth": {{"tokens": [{ALICE}, {BOB}]}}, "stores": {{"team": {{{STORE}}}}}}}',
}
SAVED = {"plain": lambda t: t, "windows": lambda t: "\ufeff" + t.replace("\n", "\r\n")}


@pytest.fixture
def config(tmp_path):
    return tmp_path / "gateway.yaml"


async def token(config, *arguments):
    return (await invoke(command, *arguments, "-c", config))[1]


def names(config):
    return [each.principal for each in load(config).settings.auth.tokens]


def comments(config):
    return re.findall(r"#.*?(?=\r?$)", config.read_bytes().decode(), re.MULTILINE)


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("style", FILES)
async def test_tokens_come_and_go_and_the_rest_of_the_file_stays(style, saved, config):
    config.write_bytes(original := SAVED[saved](FILES[style]).encode())
    said = comments(config)
    secret = re.search(r"cg_\S+", await token(config, "new", "carol", "--write"))[0]
    assert (
        load(config).settings.auth.tokens[2].sha256 == hashlib.sha256(secret.encode()).hexdigest()
    )
    await token(config, "revoke", "carol")
    if style != "flow, tall":  # where the line's own comma goes with it
        assert config.read_bytes().rstrip() == original.rstrip()
    for going, staying in (("alice", "bob"), ("bob", "alice")):
        config.write_bytes(original)
        await token(config, "revoke", going)
        assert (names(config), comments(config)) == ([staying], said)
        raw = config.read_bytes()
        assert raw[:3] == original[:3]
        assert raw.count(b"\r\n") == (raw.count(b"\n") if saved == "windows" else 0)


@pytest.mark.parametrize(
    "start", ["", "auth:\n", "auth:\n  tokens:  # none\n", "auth: {tokens: []}\n", "auth: {}\n"]
)
async def test_the_first_token_turns_auth_on(start, config):
    config.write_text(start + STORES)
    assert "now refused" in await token(config, "new", 'a: "b" #${c}', "--write", "--group", "ops")
    await token(config, "new", "olga", "--write", "--may", "operate")
    rows = json.loads(await token(config, "list", "--json"))
    assert [(r["principal"], r["section"], r.get("groups"), r.get("may")) for r in rows] == [
        ('a: "b" #${c}', "auth", ["ops"], None),
        ("olga", "admin", None, ["operate"]),
    ]
    assert re.search(r"^olga +[0-9a-f]{8}  admin +operate$", await token(config, "list"), re.M)


async def test_revoking_takes_the_name_out_of_grants_so_that_the_file_still_loads(config):
    config.write_text(
        f"auth: {{tokens: [{ALICE[:-1]}, groups: [ops]}}, {BOB}]}}\n"
        f"stores:\n  team:\n    url: http://127.0.0.1:1/mcp\n    policy: demo\n    access:\n"
        "    - {who: [alice, bob], may: [read]}\n    - {who: [group:ops], may: [admin]}\n"
        f"  own:\n    url: http://127.0.0.1:2/mcp\n    policy: demo\n    prefix: o_\n    access:\n"
        "    - who: [alice]  # hers\n      may: [read]\n"
    )
    assert "group:ops (admin on team)" in await token(config, "revoke", "alice")
    stores = load(config).settings.stores
    assert ([g.who for g in stores["team"].access], stores["own"].access) == ([["bob"]], [])


@pytest.mark.parametrize(
    ("text", "arguments", "why"),
    [
        (f"auth: {{tokens: [{ALICE}]}}\n{STORES}", "revoke alice", "auth.tokens empty"),
        (f"admin: {{tokens: [{ALICE}]}}\n{STORES}", "revoke alice", "admin.tokens empty"),
        (FILES["block"], "revoke alise", "did you mean `alice`"),
        (FILES["block"], "revoke alice --id bbbb", "see `token list`"),
        (FILES["block"] + "lisen: x\n", "new carol --write", "lisen: unknown key"),
        (STORES.replace('"*"', "anonymous"), "new carol --write", "can never match"),
        (f"auth: {{<<: {{tokens: [{ALICE}]}}}}\n{STORES}", "new carol --write", "by hand"),
        ("auth: [", "new carol --write", "not valid YAML"),
        ("", "new carol --write", "nothing was changed"),
    ],
)
async def test_an_edit_that_would_do_harm_changes_nothing(text, arguments, why, config):
    config.write_text(text)
    with pytest.raises(Failure, match=re.escape(why)):
        await token(config, *arguments.split())
    assert (config.read_text(), list(config.parent.iterdir())) == (text, [config])


async def test_a_link_and_a_mode_stay_and_no_rival_edit_is_lost(config, tmp_path):
    (real := tmp_path / "real.yaml").write_text(FILES["block"])
    real.chmod(0o640)
    config.symlink_to(real)
    await asyncio.gather(*(cli("token", "new", name, "--write", "-c", config) for name in "xyz"))
    assert sorted(names(config)) == ["alice", "bob", "x", "y", "z"]
    assert (config.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)


async def test_a_running_gateway_follows_a_rotation(spawn, backend):
    gateway = await spawn(backend.store())
    old = json.loads(await token(gateway.config, "list", "--json"))[0]["id"]
    renewed = gateway.agent()
    renewed.token = re.search(r"cg_\S+", await token(gateway.config, "new", "alice", "--write"))[0]
    await token(gateway.config, "revoke", "alice", "--id", old)

    async def statuses():
        return [(await each.request("tools/list")).status for each in (gateway.alice, renewed)]

    async def rotated():
        return await statuses() == [401, 200]

    await eventually(rotated)


async def test_a_token_works_until_it_expires(serve, backend):
    gateway = await serve(backend.store())
    caller, operator = [
        re.search(r"cg_\S+", await token(gateway.config, "new", "dora", "--write", *more))[0]
        for more in (["--expires", "30d"], ["--admin", "--expires", "2099-01-31"])
    ]
    listed = json.loads(await token(gateway.config, "list", "--json"))
    assert listed[-1]["expires"] == "2099-01-31T00:00:00Z"
    left = datetime.fromisoformat(listed[-2]["expires"]) - datetime.now(UTC)
    assert timedelta(days=29) < left <= timedelta(days=30)

    async def statuses():
        await gateway.service.runtime.apply(load(gateway.config))
        reply = await Agent(gateway.http, gateway.url + "/mcp", caller).call("list_notes")
        headers = {"Authorization": f"Bearer {operator}"}
        async with gateway.http.get(gateway.admin_url + "/api/v1/journal", headers=headers) as got:
            return reply.status, got.status, b"expired" in reply.raw

    assert await statuses() == (200, 200, False)
    gateway.config.write_text(
        re.sub(r'expires: "\d{4}', 'expires: "2000', gateway.config.read_text())
    )
    assert await statuses() == (401, 401, True)
    assert (await token(gateway.config, "list")).count("(expired 2000-") == 2


@pytest.mark.parametrize("when", ["soon", "30", "0s", "2001-01-01", "9999999999d"])
async def test_an_expiry_that_is_no_future_time_is_refused(config, capsys, when):
    with pytest.raises(SystemExit):
        await token(config, "new", "dora", "--expires", when)
    assert "--expires: must be" in capsys.readouterr().err
