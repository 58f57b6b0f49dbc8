"""The packs in docs/packs.md, as they are printed there."""

import re

import pytest
import yaml

from gateway.packs.combine import Combine
from gateway.packs.lookup import Lookup, Takes
from gateway.packs.pack import Pack, Probe, Rule
from gateway.packs.rewriting import Composed, Merge
from gateway.packs.scan import Items, Page, Scan
from tests.support.backend import failure, result
from tests.support.processes import ROOT

PAGE = (ROOT / "docs/packs.md").read_text()


def pack_in(section):
    """The examples under a heading, down to the next of its level."""
    text = PAGE.split(f"\n{section}\n")[1].split(f"\n{section.split()[0]} ")[0]
    return yaml.safe_load("\n".join(re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)))


def tool(name, *arguments):
    properties = {argument: {"type": "string"} for argument in arguments}
    return {"name": name, "inputSchema": {"type": "object", "properties": properties}}


@pytest.fixture
def successors(backend):
    """Turns the backend into the `supersedes` API that the page describes."""
    memories, successors = {}, {}

    def remember(seen):
        old, new = seen.arguments.get("supersedes"), f"m{len(memories) + 1}"
        if old in successors:
            return failure(f"409: superseded by {successors[old]}")
        memories[new] = {"id": new, "text": seen.arguments["text"]}
        successors.update({old: new} if old else {})
        return result({"id": new})

    backend.tools = [
        tool("remember", "text", "supersedes"),
        tool("get_memory", "id"),
    ]
    backend.always |= {
        "remember": remember,
        "get_memory": lambda seen: result({"memory": memories.get(seen.arguments["id"])}),
    }
    return successors


def test_the_guide_arrives_at_the_pack_of_the_demo():
    demo = yaml.safe_load((ROOT / "policies/demo.yaml").read_text())
    assert pack_in("## Guide") == {key: demo[key] for key in ("lookup", "tools", "scan")}


async def test_a_second_correction_and_a_read_both_name_the_successor(serve, backend, successors):
    gateway = await serve(backend.store(policy=pack_in("### A `supersedes` API")))
    alice, bob = gateway.alice, gateway.bob
    assert (await alice.call("remember", text="Friday")).outcome == "applied"
    assert (await alice.call("remember", text="Monday", supersedes="m1")).outcome == "applied"
    lost = await bob.call("remember", text="Monday", supersedes="m1")
    assert (lost.report["reason"], lost.report["items"][0]["successor"]) == ("superseded", "m2")
    assert len(backend.calls("remember")) == 2
    assert '"m1": superseded by "m2"' in (await bob.call("get_memory", id="m1")).text

    successors["m2"] = "made around the gateway"
    theirs = await bob.call("remember", text="Sunday", supersedes="m2")
    assert theirs.report["reason"] == "backend"


async def test_the_lookup_of_many_and_the_composed_tool_rename_a_note(serve, backend):
    def get_notes(seen):
        held = [name for name in seen.arguments["names"] if name in backend.notes]
        return result({"notes": [{"name": name, "text": backend.notes[name]} for name in held]})

    backend.tools = [*backend.tools, tool("get_notes")]
    backend.always["get_notes"] = get_notes
    pack = pack_in("### A lookup of many items") | pack_in("### Composed tools")
    alice = (await serve(backend.store(policy={"extends": "demo"} | pack))).alice
    await alice.call("write_note", name="a", text="kept")
    revision = (await alice.call("read_note", name="a")).revision
    assert (await alice.call("rename_note", old="x", new="y")).outcome == "invalid"
    backend.seen.clear()
    renamed = await alice.call("rename_note", old="a", new="b", if_match=revision)
    assert (renamed.outcome, backend.notes) == ("applied", {"b": "kept"})
    assert len(backend.calls("get_notes")) == 2


@pytest.mark.parametrize(
    "model", [Pack, Rule, Lookup, Takes, Merge, Composed, Probe, Combine, Scan, Page, Items]
)
def test_the_reference_has_a_row_for_every_key(model):
    page = (ROOT / "docs/drafting.md").read_text() if model is Probe else PAGE
    first_cells = " ".join(re.findall(r"^\|([^|]*)\|", page, re.MULTILINE))
    assert [key for key in model.model_fields if f"`{key}`" not in first_cells] == []
