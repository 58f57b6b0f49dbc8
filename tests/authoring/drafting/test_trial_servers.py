"""The measurement in docs/drafting.md: which real servers pass the probe with no edit."""

import pytest

from tests.authoring.servers import backend_of, init_by_trial

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(1800)]

FLAGS = ("--yes", "--writes", 40)
PASS = (
    *("server-memory", "server-filesystem", "memory-bank", "mcp-memory-libsql", "basic-memory"),
    *("mcp-memory-keeper", "mcp-knowledge-graph", "agent-toolkit-mcp-server"),
    *("agent-memory-mcp-server", "serena-agent"),
)


@pytest.mark.parametrize("server", PASS)
async def test_the_draft_passes_the_probe(server, tmp_path):
    status, printed = await init_by_trial(tmp_path, backend_of(server, tmp_path / "home"), *FLAGS)
    print(printed)
    assert status == 0


@pytest.mark.parametrize("server", ["memory-tool", "mcp-memory-service"])
async def test_a_server_that_cannot_be_tried_is_left_with_every_tool_refused(server, tmp_path):
    status, printed = await init_by_trial(tmp_path, backend_of(server, tmp_path / "home"), *FLAGS)
    assert (status, "Every tool is refused" in printed) == (1, True)


async def test_the_probe_fails_a_draft_whose_lookup_cuts_a_long_item_short(tmp_path):
    backend = backend_of("agent-recall", tmp_path / "home")
    status, printed = await init_by_trial(tmp_path, backend, *FLAGS)
    assert (status, "memory FAILS" in printed) == (1, True)


async def test_a_draft_that_guards_another_write_than_the_main_one_is_no_pass(tmp_path):
    backend = backend_of("simplecontext", tmp_path / "home")
    status, printed = await init_by_trial(tmp_path, backend, *FLAGS)
    assert (status, "remember seems to be the memory's main write" in printed) == (1, True)
