"""Real memory servers, each with a HOME and its data in a directory that a test gives."""

from unittest.mock import patch

from gateway.cli.team import init
from tests.cli.commands import invoke
from tests.policies import servers
from tests.support.installed import UNKNOWN

_SHIPPED = {
    "server-memory": servers.graph,
    "server-filesystem": servers.files,
    "memory-bank": servers.bank,
    "mcp-memory-libsql": servers.libsql,
    "memory-tool": servers.memory_tool,
    "basic-memory": servers.basic_memory,
    "mcp-memory-service": servers.memory_service,
    "serena-agent": servers.serena,
    "mempalace": servers.mempalace,
    "chroma-mcp": servers.chroma,
}


def backend_of(server, home):
    (data := home / "data").mkdir(parents=True)
    store = _SHIPPED[server](data) if server in _SHIPPED else _unknown(server, data)
    return servers.backend_of(store | {"env": {"HOME": home} | store.get("env", {})})


def _unknown(server, data):
    graph = {"MEMORY_FILE_PATH": data / "memory.jsonl"}
    npm, python = UNKNOWN / "npm/node_modules/.bin", UNKNOWN / server / "bin/python"
    command, env = {
        "mcp-memory-keeper": ([npm / "mcp-memory-keeper"], {"DATA_DIR": data}),
        "mcp-knowledge-graph": ([npm / "mcp-knowledge-graph"], graph),
        "agent-recall": ([python, "-m", "agent_recall.mcp_server"], {}),
        "agent-toolkit-mcp-server": ([python.with_name(server)], {"AGENT_TOOLKIT_HOME": data}),
        "agent-memory-mcp-server": (
            [python.with_name("agent-memory-server")],
            {"MEMORY_DB_PATH": data / "memory.db"},
        ),
        # Its database lies in the directory that it starts in. It prints on standard output, and
        # when buffered, half a printed line can come before a reply, which is then lost.
        "simplecontext": ([python, "-m", "simplecontext.simplecontext"], {"PYTHONUNBUFFERED": 1}),
    }[server]
    return {"command": command, "env": env}


async def init_by_trial(directory, backend, *flags):
    """The status and the output of `init --try`, with the shipped packs hidden."""
    env = [f"--env={name}={value}" for name, value in backend.get("env", {}).items()]
    where = ["--url", backend["url"]] if "url" in backend else [*env, "--", *backend["command"]]
    with patch("gateway.authoring.first_config.shipped", dict):
        return await invoke(init, "-c", directory / "gateway.yaml", "--try", *flags, *where)
