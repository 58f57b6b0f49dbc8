"""The commands that need no server, and the package as it is installed."""

import hashlib
import re
import socket
import sys
import zipfile

import pytest

from gateway.config.load import load
from gateway.config.packs import shipped
from tests.support.gateways import server_memory, write_config
from tests.support.processes import ROOT, cli, run

STORE = {"url": "http://127.0.0.1:1/mcp", "policy": "demo"}


async def test_help_lists_every_command_and_nothing_else():
    listed = re.findall(r"^    (\w+) ", (await cli("--help")).stdout, re.MULTILINE)
    commands = [each.stem.rstrip("_") for each in ROOT.glob("gateway/cli/*/[!_]*.py")]
    assert sorted(listed) == sorted(commands)
    assert listed.index("init") < listed.index("check") < listed.index("serve")
    refused = await cli("options")
    assert (refused.returncode, "invalid choice" in refused.stderr) == (2, True)


async def test_check_passes_a_good_file_and_names_each_problem_of_a_bad_one(tmp_path):
    config = write_config(tmp_path / "gateway.yaml", {"team": STORE})
    assert (await cli("check", cwd=tmp_path)).returncode == 0
    assert not (tmp_path / "ledger.db").exists()
    config.write_text("lisen: x\nstores: {}\n")
    done = await cli("check", "-c", config)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 2)
    assert f"{config}:1: lisen: unknown key; did you mean `listen`?" in done.stderr


@pytest.mark.parametrize("command", ["check", "serve"])
async def test_a_missing_file_is_named(command, tmp_path):
    done = await cli(command, "-c", tmp_path / "none.yaml")
    assert (done.returncode, "cannot read" in done.stderr) == (1, True)


async def test_serve_says_which_address_is_taken(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        config = write_config(tmp_path / "gateway.yaml", {"team": STORE}, listen=address)
        done = await cli("serve", "-c", config)
    assert (done.returncode, f"cannot listen on {address}" in done.stderr) == (1, True)


@pytest.mark.parametrize("name", ["alice", 'a: "b" #${c}, é}'])
async def test_token_new_prints_a_token_and_the_line_that_admits_it(name, tmp_path):
    printed = (await cli("token", "new", name)).stdout
    token, line = re.findall(r"^  (\S.*)", printed, re.MULTILINE)
    config = tmp_path / "gateway.yaml"
    config.write_text(f"stores: {{team: {STORE}}}\nauth:\n  tokens:\n    {line}")
    (entry,) = load(config).settings.auth.tokens
    assert (entry.principal, entry.sha256) == (name, hashlib.sha256(token.encode()).hexdigest())


async def test_a_wheel_has_the_packs_and_every_other_file(tmp_path):
    done = await run(ROOT / ".venv/bin/uv", "build", "--out-dir", tmp_path, ROOT)
    assert done.returncode == 0, done.stderr
    with zipfile.ZipFile(*tmp_path.glob("*.whl")) as wheel:
        names = set(wheel.namelist())
    files = (path for path in (ROOT / "gateway").rglob("*.*") if path.suffix != ".pyc")
    assert {str(path.relative_to(ROOT)) for path in files} - names == set()
    assert {f"gateway/policies/{name}.yaml" for name in shipped()} - names == set()


@pytest.mark.heavy
async def test_a_wheel_works_away_from_the_checkout(tmp_path):
    uv, python = ROOT / ".venv/bin/uv", tmp_path / "env/bin/python"
    for step in (
        ("build", "--out-dir", tmp_path, ROOT),
        ("venv", "--python", sys.executable, tmp_path / "env"),
        (
            "pip",
            "install",
            "--python",
            python,
            "--find-links",
            tmp_path,
            "--no-deps",
            "--no-index",
            "coherence-gateway",
        ),
        ("pip", "install", "--python", python, "-r", ROOT / "pyproject.toml"),
    ):
        done = await run(uv, *step, cwd=tmp_path)
        assert done.returncode == 0, done.stderr

    command = python.with_name("coherence-gateway")
    write_config(tmp_path / "gateway.yaml", {"team": server_memory(tmp_path)})
    assert (await run(command, "check", cwd=tmp_path)).returncode == 0
    demo = await run(command, "demo", "--exit", cwd=tmp_path)
    assert demo.returncode == 0, demo.stderr
    assert re.search(r"through the gateway +200 +200 ", demo.stdout)
