"""Each pack for text files, on files as people really name and save them."""

import shutil
from collections.abc import Callable
from typing import NamedTuple

import pytest

from tests.policies import servers
from tests.policies.probing import KEPT, now, ready, scanned
from tests.support.operator import revert

TEXTS = {
    "a: 'b', \"c\"": "ends in a newline\n",
    "word " * 20 + "xy": "\n  starts with one",
    "café 😀": "\ufeff# With a byte order mark\n",
    "crlf": "one\r\ntwo\r\n",
    "json": '{"error": "not found"}',
    "empty": "",
}


class Server(NamedTuple):
    store: Callable
    folder: str  # that holds the file `ops/NAME.md`
    read: Callable  # a name, to the tool and its arguments
    write: Callable  # the same, with the old text and the new
    keeps_line_ends: bool = True
    cannot_write: tuple = ()  # of the names in TEXTS


def _in_bank(name):
    return {"projectName": "ops", "fileName": f"{name}.md"}


def _in_memories(name):
    return {"path": f"/memories/ops/{name}.md"}


FILES = Server(
    servers.files,
    ".",
    lambda name: ("read_file", {"path": f"ops/{name}.md"}),
    lambda name, _, new: ("write_file", {"path": f"ops/{name}.md", "content": new}),
)
BANK = Server(
    servers.bank,
    ".",
    lambda name: ("memory_bank_read", _in_bank(name)),
    lambda name, _, new: ("memory_bank_update", _in_bank(name) | {"content": new}),
    cannot_write=("empty", *(name for name in TEXTS if " " in name)),
)
TOOL = Server(
    servers.memory_tool,
    "memories",
    lambda name: ("memory", _in_memories(name) | {"command": "view"}),
    lambda name, old, new: (
        "memory",
        _in_memories(name) | {"command": "str_replace", "old_str": old, "new_str": new},
    ),
)
SERENA = Server(
    servers.serena,
    "project/.serena/memories",
    lambda name: ("read_memory", {"memory_name": f"ops/{name}"}),
    lambda name, _, new: ("write_memory", {"memory_name": f"ops/{name}", "content": new}),
    keeps_line_ends=False,
)


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    "server",
    [FILES, BANK, *(pytest.param(each, marks=pytest.mark.heavy) for each in (TOOL, SERENA))],
    ids=lambda each: each.store.__name__,
)
async def test_they_are_scanned_changed_lost_and_put_back(serve, tmp_path, server):
    (folder := tmp_path / "home" / server.folder / "ops").mkdir(parents=True)
    for name, text in TEXTS.items():
        (folder / f"{name}.md").write_bytes(text.encode())
    gateway = await ready(serve, server.store(tmp_path / "home") | KEPT)
    good = TEXTS | ({} if server.keeps_line_ends else {"crlf": "one\ntwo\n"})

    def held():
        return {file.stem: file.read_bytes().decode() for file in folder.iterdir()}

    assert await scanned(gateway) == (len(TEXTS), 0, 0, 0)
    keys = []
    for name, text in good.items():
        if name in server.cannot_write:
            continue
        tool, arguments = server.read(name)
        (item,) = (await gateway.bob.call(tool, **arguments)).report["items"]
        tool, arguments = server.write(name, text, "spoiled")
        spoiled = await gateway.bob.call(tool, **arguments, if_match=item["revision"])
        assert spoiled.outcome == "applied", spoiled.text
        keys.append(item["key"])
    assert ((await revert(gateway))["left"], held()) == (0, good)

    (folder / "json.md").write_text("by hand")
    assert await scanned(gateway) == (0, 0, 1, 0)
    before = now()
    shutil.rmtree(folder)
    assert await scanned(gateway) == (0, 0, 0, len(TEXTS))
    for key in keys:
        assert (await revert(gateway, key=key, at=before))["left"] == 0
    good = {name: text for name, text in good.items() if name not in server.cannot_write}
    assert held() == good | {"json": "by hand"}
