"""Each of the probe's calls has arguments of its own."""

from types import SimpleNamespace

import yaml

from gateway.authoring.probe.scratch import Reply, Scratch
from gateway.packs.pack import Pack
from tests.support.agent import REPORT
from tests.support.processes import ROOT


async def test_a_revision_goes_only_with_the_call_that_it_was_read_for():
    pack = Pack.model_validate(yaml.safe_load((ROOT / "policies/demo.yaml").read_text()))
    tools = {name: {"name": name, "inputSchema": {"type": "object"}} for name in pack.tools}
    item, sent = Scratch(pack, {}, tools), []

    async def call_to_the_end(_, arguments):
        sent.append(arguments)
        return {"content": []}

    agent = SimpleNamespace(call_to_the_end=call_to_the_end)
    for items in ([{"revision": "first"}], [{"revision": "second"}], []):
        result = {"content": [], "_meta": {REPORT: {"items": items}}}
        await item.correct(agent, "same", Reply("read_note", {}, result, False))
    assert [each.get("if_match") for each in sent] == ["first", "second", None]
