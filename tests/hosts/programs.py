"""The real hosts, each run headless with an empty environment, a scratch home and a dummy key."""

import json
import socket

from aiohttp.test_utils import TestServer

from tests.hosts.model import Model
from tests.support.processes import ROOT, TOOLS, run

BIN = TOOLS / "hosts/node_modules/.bin"


class Host:
    """`servers` are MCP entries: each has a `command`, `args` and `env`, or a `url` and `token`."""

    def __init__(self, home, project, state):
        self.home, self.project, self.servers = home, project, {}
        path = f"{ROOT}/.venv/bin:{TOOLS}/conda/bin:/usr/bin:/bin"
        self.env = {"HOME": home, "PATH": path, "COHERENCE_STATE_DIR": state}

    async def chat(self, *script):
        assert [name for _, name in socket.if_nameindex() if _is_up(name)] == ["lo"]
        model = Model(script)
        async with TestServer(model.app, host="127.0.0.1") as server:
            env, *command = self.command(f"http://127.0.0.1:{server.port}")
            settings = (f"{name}={value}" for name, value in (self.env | env).items())
            done = await run("env", "-i", *settings, *command, cwd=self.project)
        assert done.returncode == 0 and not model.left, done.stdout[-2000:] + done.stderr[-2000:]

    def _entries(self, url_key, **more):
        return {
            name: {url_key: each["url"], "headers": {"Authorization": f"Bearer {each['token']}"}}
            | more
            if "url" in each
            else each
            for name, each in self.servers.items()
        }


def _is_up(interface):
    """A new namespace may have the kernel's tunnel devices, which are down and have no route."""
    with open("/proc/net/route") as routes:
        return interface == "lo" or any(line.startswith(f"{interface}\t") for line in routes)


class ClaudeCode(Host):
    name, mcp_tool = "claude-code", "mcp__{}__{}"

    def command(self, model):
        env = {"ANTHROPIC_BASE_URL": model, "ANTHROPIC_API_KEY": "dummy"}
        env |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": 1, "ENABLE_TOOL_SEARCH": "false"}
        env |= {"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": 1}
        servers = json.dumps({"mcpServers": self._entries("url", type="http")})
        allowed = ",".join(["Read", "Write", "Edit", *(f"mcp__{each}" for each in self.servers)])
        options = "--permission-mode", "acceptEdits", "--allowedTools", allowed
        return env, BIN / "claude", "-p", "Go.", "--mcp-config", servers, *options


class Gemini(Host):
    name, mcp_tool = "gemini", "mcp_{}_{}"

    def command(self, model):
        (file := self.home / ".gemini/settings.json").parent.mkdir(exist_ok=True)
        settings = json.loads(file.read_text()) if file.exists() else {}
        settings["security"] = {"auth": {"selectedType": "gemini-api-key"}}
        settings["privacy"] = {"usageStatisticsEnabled": False}
        file.write_text(json.dumps(settings | {"mcpServers": self._entries("httpUrl")}))
        env = {"GOOGLE_GEMINI_BASE_URL": model, "GEMINI_API_KEY": "dummy"}
        env |= {"GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_CLI_NO_RELAUNCH": "true"}
        return env, BIN / "gemini", "-m", "gemini-2.5-pro", "--approval-mode", "yolo", "-p", "Go."


class Codex(Host):
    name, mcp_tool = "codex", "mcp__{}__{}"

    def command(self, model):
        settings = {"model": "scripted", "model_provider": "scripted"}
        provider = {"name": "scripted", "base_url": f"{model}/v1", "env_key": "DUMMY_KEY"}
        settings["model_providers.scripted"] = provider
        for name, entry in self._entries("url").items():
            entry = {key.replace("headers", "http_headers"): each for key, each in entry.items()}
            entry |= {"required": True, "startup_timeout_sec": 60}
            settings[f"mcp_servers.{name}"] = entry | {"default_tools_approval_mode": "approve"}
        options = (
            word for key, each in settings.items() for word in ("-c", f"{key}={_toml(each)}")
        )
        return (
            {"DUMMY_KEY": "dummy"},
            BIN / "codex",
            "exec",
            "--skip-git-repo-check",
            *options,
            "Go.",
        )


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(each)}" for key, each in value.items()) + "}"
    return json.dumps(value)
