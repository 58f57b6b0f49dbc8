"""Generated races on realistic Markdown. `python -m tests.merge.races` runs 10,000."""

import re

import pytest

from tests.merge import races
from tests.merge.memories import render
from tests.policies import servers


def test_no_merge_is_wrong_and_what_the_release_merged_rightly_still_merges():
    cases = [races.race(seed) for seed in range(500)]
    right, faults = races.judged(cases, races.by_this_gateway(cases))
    released, its_faults = races.judged(cases, races.by_the_release(cases))
    assert faults == {}
    assert len(right & released) >= 0.97 * len(released) > 200
    # The oracle can fail: it finds the faults that the release is known to have.
    assert {"one label has two values", "a line is not where its author put it"} <= {
        *its_faults.values()
    }


def test_the_command_reports_this_gateway_beside_git(capsys):
    assert races.main(["--count", "20"]) == 0
    table = capsys.readouterr().out
    assert re.search(r"this gateway \| \d+ \| 0 \|", table) and "git merge-file" in table


class Files:
    store, forms = servers.files, ("whole", "patch")

    async def read(self, agent, name):
        reply = await agent.call("read_text_file", path=name)
        return reply.data["content"], reply.revision

    def write(self, agent, name, text, **more):
        return agent.call("write_file", path=name, content=text, **more)

    def patch(self, agent, name, old, new, **more):
        return agent.call("edit_file", path=name, edits=[{"oldText": old, "newText": new}], **more)


class Bank:
    store, forms = servers.bank, ("whole",)

    async def read(self, agent, name):
        reply = await agent.call("memory_bank_read", projectName="p", fileName=name)
        return reply.result["content"][0]["text"], reply.revision

    def write(self, agent, name, text, **more):
        tool = "memory_bank_update" if more else "memory_bank_write"
        return agent.call(tool, projectName="p", fileName=name, content=text, **more)


@pytest.mark.parametrize(
    ("kind", "count"),
    [
        (Files, 20),
        pytest.param(Files, 500, marks=pytest.mark.heavy),
        pytest.param(Bank, 300, marks=pytest.mark.heavy),
    ],
)
async def test_no_merge_on_a_real_server_is_wrong(serve, tmp_path, kind, count):
    (root := tmp_path / "data").mkdir()
    gateway, server = await serve(kind.store(root) | {"history": {}, "merge": True}), kind()
    merged = raced = 0
    for seed in range(10 * count):
        case, name = races.race(seed), f"{seed}.md"
        form = "whole" if not case.patch else "patch" if case.patch[0] else "append"
        if form not in server.forms or not all(map(render, case.documents)):
            continue
        base, theirs, mine = case.texts
        read = (await server.write(gateway.alice, name, base)).revision
        assert (await server.write(gateway.bob, name, theirs, if_match=read)).outcome == "applied"
        if case.patch:
            reply = await server.patch(gateway.alice, name, *case.patch, if_match=read)
        else:
            reply = await server.write(gateway.alice, name, mine, if_match=read)
        stored, _ = await server.read(gateway.carol, name)
        if reply.outcome == "applied":
            assert races.wrong(case, stored) is None, seed
            merged += 1
        else:
            assert (reply.outcome, stored) == ("conflict", theirs), seed
        if (raced := raced + 1) == count:
            break
    print(f"{merged} of {raced} merged")
    assert raced == count and merged > count / 3
