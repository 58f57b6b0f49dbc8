"""The packs in docs/packs.md, as they are printed there."""

import re

import pytest
import yaml

from gateway.policy.pack import Lookup, Pack, Probe, Rule
from tests.support.backend import failure, result
from tests.support.processes import ROOT

PAGE = (ROOT / "docs/packs.md").read_text()
GUIDE, REFERENCE = PAGE.split("\n## Reference\n")


def pack_in(text):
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
        tool("recall", "query"),
    ]
    backend.always |= {
        "remember": remember,
        "get_memory": lambda seen: result({"memory": memories.get(seen.arguments["id"])}),
        "recall": lambda _: result({"memories": list(memories.values())}),
    }
    return successors


def test_the_guide_arrives_at_the_pack_of_the_demo():
    demo = yaml.safe_load((ROOT / "policies/demo.yaml").read_text())
    assert pack_in(GUIDE) | {"isolation": "key"} == demo


async def test_a_second_correction_and_a_read_both_name_the_successor(serve, backend, successors):
    gateway = await serve(backend.store(policy=pack_in(REFERENCE)))
    alice, bob = gateway.alice, gateway.bob
    assert (await alice.call("remember", text="Friday")).outcome == "applied"
    assert (await alice.call("remember", text="Monday", supersedes="m1")).outcome == "applied"
    lost = await bob.call("remember", text="Monday", supersedes="m1")
    assert (lost.report["reason"], lost.report["items"][0]["successor"]) == ("superseded", "m2")
    assert len(backend.calls("remember")) == 2
    assert '"m1": superseded by "m2"' in (await bob.call("recall", query="day")).text

    successors["m2"] = "made around the gateway"
    theirs = await bob.call("remember", text="Sunday", supersedes="m2")
    assert theirs.report["reason"] == "backend"


@pytest.mark.parametrize("model", [Pack, Rule, Lookup, Probe])
def test_the_reference_has_a_row_for_every_key(model):
    first_cells = " ".join(re.findall(r"^\|([^|]*)\|", REFERENCE, re.MULTILINE))
    assert [key for key in model.model_fields if f"`{key}`" not in first_cells] == []
