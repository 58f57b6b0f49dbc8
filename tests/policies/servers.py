"""The real memory servers as stores. Each keeps its data, and its HOME, in the directory given."""

from gateway.authoring.client import connect
from gateway.config.settings import Backend
from tests.support.gateways import server_filesystem, server_memory
from tests.support.processes import NPM_BIN, ROOT, TOOLS

_SLOW = {"read": 120, "write": 120, "lock": 120}


def program(name, release):
    return TOOLS / f"releases/node_modules/{name}-{release}/dist/index.js"


def graph(directory, release=None, **more):
    store = server_memory(directory, **more)
    return store | {"command": ["node", program("server-memory", release)]} if release else store


def files(directory, release=None, **more):
    store = server_filesystem(directory, **more)
    older = {"command": ["node", program("server-filesystem", release), directory]}
    return store | older if release else store


def bank(directory):
    command = [NPM_BIN / "mcp-server-memory-bank"]
    return {"command": command, "env": {"MEMORY_BANK_ROOT": directory}, "policy": "memory-bank"}


def libsql(directory):
    env = {"LIBSQL_URL": f"file:{directory}/memory.db"}
    return {"command": [NPM_BIN / "mcp-memory-libsql"], "env": env, "policy": "mcp-memory-libsql"}


def memory_tool(directory):
    server = ROOT / "tests/policies/memory_tool_server.py"
    command = [TOOLS / "memory-tool/bin/python", server, directory]
    return {"command": command, "policy": "memory-tool"}


def _large(policy, home, command, **env):
    """It finds its embedding model in its HOME, downloads nothing and reports to nobody."""
    (home / ".cache").mkdir(parents=True, exist_ok=True)
    for models in (TOOLS / "cache").iterdir():
        if not (link := home / ".cache" / models.name).exists():
            link.symlink_to(models)
    env |= {"HOME": home, "HF_HUB_OFFLINE": "1", "ANONYMIZED_TELEMETRY": "False"}
    command = [TOOLS / policy / "bin" / command[0], *command[1:]]
    return {"command": command, "env": env, "policy": policy, "timeouts": _SLOW}


def basic_memory(home):
    env = {"BASIC_MEMORY_AUTO_UPDATE": "false", "BASIC_MEMORY_NO_PROMOS": "1"}
    return _large("basic-memory", home, ["basic-memory", "mcp"], **env)


def memory_service(home):
    env = {
        "MCP_MEMORY_STORAGE_BACKEND": "sqlite_vec",
        "MCP_MEMORY_USE_ONNX": "1",
        "MCP_MEMORY_ONNX_ALLOW_DOWNLOAD": "0",
    }
    return _large("mcp-memory-service", home, ["memory", "server"], **env)


def mempalace(home):
    env = {"MEMPALACE_PALACE_PATH": home / "palace", "MEMPALACE_EMBEDDING_THREADS": "1"}
    return _large("mempalace", home, ["mempalace-mcp"], **env)


def chroma(home):
    command = ["chroma-mcp", "--client-type", "persistent", "--data-dir", home / "chroma"]
    return _large("chroma-mcp", home, command)


def serena(home, interface="tools"):
    """Its project has no code, so it starts no language server. Its dashboard would go online."""
    (home / "project").mkdir(parents=True, exist_ok=True)
    command = ["serena", "start-mcp-server", "--project", home / "project"]
    command += ["--agent-interface", interface, "--enable-web-dashboard", "false"]
    return _large("serena-agent", home, command, SERENA_USAGE_REPORTING="false")


def backend_of(store):
    env = {name: str(value) for name, value in store.get("env", {}).items()}
    return {"command": [*map(str, store["command"])], "env": env}


def directly(store):
    return connect("direct", Backend(**backend_of(store)))


def entity(name, *observations, kind="fact"):
    return {"name": name, "entityType": kind, "observations": list(observations)}


def relation(source, kind, target):
    return {"from": source, "to": target, "relationType": kind}


def revisions(*replies):
    return ",".join(
        item["revision"] for each in replies for item in each.report["items"] if "revision" in item
    )
