"""A large server's memory is exported, and imported into an empty one."""

import pytest

from tests.policies import servers
from tests.policies.probing import KEPT, ready
from tests.support.processes import cli

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(900)]

TEXT = "# Plan\n\n- Friday\n"
WRITES = {
    servers.mempalace: {
        "mempalace_add_drawer": {"wing": "ops", "room": "deploys", "content": TEXT},
        "mempalace_kg_add": {"subject": "Ann B", "predicate": "runs", "object": "Ops"},
    },
    servers.chroma: {
        "chroma_add_documents": {"collection_name": "notes", "ids": ["a/b"], "documents": [TEXT]}
    },
    servers.serena: {"write_memory": {"memory_name": "ops/plan", "content": TEXT}},
    servers.basic_memory: {"write_note": {"title": "A: b", "directory": "Ops", "content": TEXT}},
}


@pytest.mark.parametrize("server", WRITES, ids=lambda each: each.__name__)
async def test_the_second_store_then_exports_the_same_files(serve, tmp_path, server):
    async def start(name):
        async def command(*words):
            done = await cli(words[0], "-c", gateway.config, "team", *words[1:])
            assert done.returncode == 0, done.stdout + done.stderr

        ledger = {"url": f"sqlite:///{name}.db"}
        gateway = await ready(serve, server(tmp_path / name) | KEPT, ledger=ledger)
        return gateway, command

    def files(folder):
        found = (each for each in (folder / "items").rglob("*") if each.is_file())
        return {each.relative_to(folder): each.read_bytes() for each in found}

    gateway, command = await start("one")
    for tool, arguments in WRITES[server].items():
        assert (await gateway.alice.call(tool, **arguments)).outcome == "applied"
    await command("export", first := tmp_path / "first")
    _, command = await start("two")
    await command("import", first, "--yes")
    await command("export", second := tmp_path / "second")
    assert files(first) == files(second) and len(files(first)) == len(WRITES[server])
