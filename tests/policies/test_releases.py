"""Older releases of the reference servers. test_twins.py writes to those that fit."""

import shutil

import pytest

from gateway.cli.team import check, init
from gateway.failure import Failure
from tests.cli.commands import invoke
from tests.policies.servers import files, graph, program
from tests.support.gateways import write_config
from tests.support.processes import NPM_BIN


def initialise(directory, store):
    return invoke(init, "-c", directory / "gateway.yaml", "--", *store["command"])


def compare(directory, store):
    return invoke(check, "-c", write_config(directory / "own.yaml", {"team": store}), "--connect")


@pytest.mark.parametrize(("server", "release"), [(graph, "2025.4.25"), (files, "2025.3.28")])
async def test_an_older_release_is_recognised(tmp_path, server, release):
    store = server(tmp_path, release)
    assert f"the pack {store['policy']} fits" in (await initialise(tmp_path, store))[1]
    assert (await compare(tmp_path, store))[0] == 0


@pytest.mark.parametrize("command", [initialise, compare])
async def test_a_release_that_ignores_the_place_of_its_file_does_not_fit(tmp_path, command):
    with pytest.raises(Failure, match=r"0\.6\.2 ignores MEMORY_FILE_PATH"):
        await command(tmp_path, graph(tmp_path, "0.6.2"))
    assert not (tmp_path / "gateway.yaml").exists()


@pytest.mark.parametrize("command", [initialise, compare])
async def test_a_release_that_lists_no_arguments_does_not_fit(tmp_path, command):
    """Beside the newest packages, as npm installs it today."""
    script = program("server-filesystem", "2025.8.21")
    shutil.copytree(script.parent, tmp_path / "dist")
    shutil.copy(script.parents[1] / "package.json", tmp_path)
    (tmp_path / "node_modules").symlink_to(NPM_BIN.parent)
    store = files(tmp_path) | {"command": ["node", tmp_path / "dist/index.js", tmp_path]}
    with pytest.raises(Failure, match="lists its tools without their arguments"):
        await command(tmp_path, store)


async def test_an_older_release_makes_no_second_file_of_another_unicode_form(serve, tmp_path):
    gateway = await serve(files(root := tmp_path / "files", "2026.1.14"))
    made = await gateway.alice.call("write_file", path=f"{root}/cafe\u0301", content="old")
    write = {"path": f"{root}/caf\u00e9", "content": "new", "if_match": made.revision}
    assert "another Unicode form" in (await gateway.alice.call("write_file", **write)).text
    assert [file.read_text() for file in root.iterdir()] == ["old"]
    assert "drift" not in await gateway.outcomes()
