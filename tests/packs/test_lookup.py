"""What a lookup can say of servers with files, collections and items of several fields."""

from functools import partial

import yaml

from gateway.packs.combine import Combine
from tests.support.backend import failure, result
from tests.support.gateways import server_filesystem
from tests.support.operator import put, revert
from tests.support.processes import ROOT


def lookup_of(pack, **changes):
    return yaml.safe_load((ROOT / f"policies/{pack}.yaml").read_text())["lookup"] | changes


async def test_a_write_is_refused_while_the_items_file_holds_something_else(
    serve, tmp_path, monkeypatch
):
    """The server here reads another folder, so it never catches up with `seen`."""
    monkeypatch.setattr("gateway.stores.item_file.PATIENCE", 0.1)
    (seen := tmp_path / "seen").mkdir()
    paths = f'["{seen}/" + key]'
    file = {"tool": "list_allowed_directories", "arguments": "{}", "paths": paths}
    pack = {"extends": "server-filesystem", "lookup": lookup_of("server-filesystem", file=file)}
    store = server_filesystem(tmp_path / "served", policy=pack)
    write = partial((await serve(store)).alice.call, "write_file", path="a")
    made = await write(content="one\n")
    assert made.outcome == "applied"  # It can see no such file.
    (seen / "a").write_bytes(b"\xef\xbb\xbfone\r\n")
    assert (await write(content="one\n", if_match=made.revision)).outcome == "unchanged"
    (seen / "a").write_text("by hand")
    refused = await write(content="lost", if_match=made.revision)
    assert (refused.outcome, "file on the disk differs" in refused.text) == ("failed", True)
    assert (tmp_path / "served/a").read_text() == "one\n"


async def test_a_restore_has_what_the_lookup_kept(serve, backend):
    restore = [
        lookup_of("demo")["restore"][0] | {"arguments": '{"name": target.own, "text": wanted}'}
    ]
    lookup = lookup_of("demo", keeps='{"own": key}', restore=restore)
    gateway = await serve(backend.store(policy={"extends": "demo", "lookup": lookup}, history={}))
    backend.notes["a"] = "kept"
    await put(gateway.bob, "a", None)
    assert ((await revert(gateway))["left"], backend.notes) == (0, {"a": "kept"})


async def test_a_lookup_of_many_asks_each_collection_apart(serve, backend):
    def get(seen):
        names = seen.arguments["names"]
        held = [{"key": name} for name in names if name in backend.notes]
        return result({"notes": held}) if seen.arguments["shelf"] == "a" else failure("No shelf")

    backend.tools += [{"name": name, "inputSchema": {"type": "object"}} for name in ("get", "add")]
    backend.always |= {"get": get, "add": lambda _: result({})}
    backend.notes["a/2"] = "there"
    lookup = {
        "tool": "get",
        "arguments": '{"shelf": named.shelf[0], "names": named.key}',
        "absent": 'text == "No shelf"',
        "records": "data.notes",
        "by": ["key"],
        "per": "shelf",
    }
    keys = '["b/1", "a/1", "a/2"].map(k, {"key": k, "shelf": k.substring(0, 1)})'
    pack = {"lookup": lookup, "tools": {"add": {"kind": "create", "keys": keys}}}
    refused = await (await serve(backend.store(policy=pack))).alice.call("add")
    assert [item["key"] for item in refused.report["items"]] == ["a/2"]
    assert [each.arguments["names"] for each in backend.calls("get")] == [["b/1"], ["a/1", "a/2"]]


def test_parallel_lists_are_joined_only_if_they_stay_in_step():
    combine = Combine.model_validate({"batch": "ids", "beside": ["texts", "tags"], "says": '""'})
    one, other = {"ids": [1], "texts": ["a"]}, {"ids": [2, 3], "texts": ["b", "c"]}
    assert combine.fits(one, other)
    assert combine.join([one, other]) == {"ids": [1, 2, 3], "texts": ["a", "b", "c"]}
    for odd in (other | {"texts": ["b"]}, other | {"tags": [1, 2]}, {"ids": [2]}):
        assert not combine.fits(one, odd) and not combine.fits(odd, one)
