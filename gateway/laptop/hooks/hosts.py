"""What each host calls its events and tools, and where it keeps its files.

A hook imports this for every call of a tool, so its classes are plain ones, which load quickly.
"""

import os

IN_A_PROJECT = ("CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md", "GEMINI.md", "AGENTS.md")


class Host:
    name: str  # on the command line, and as a principal
    memory: tuple[str, ...]  # patterns of its usual memory files, in its own folder

    def folder(self) -> str:
        raise NotImplementedError


class HookedHost(Host):
    before: str
    after: str
    read: str
    write: str
    edit: str
    also_before: tuple[str, ...] = ()  # patterns of more tools that the hook is to see
    timeout: int  # a minute, in the host's unit
    names_sub_agents: bool

    def loaded_at_start(self, cwd: str) -> list[str]:
        """Return the files that a new chat in this directory is given whole."""
        raise NotImplementedError

    def denial(self, reason: str) -> dict[str, object]:
        raise NotImplementedError


class ClaudeCode(HookedHost):
    name, memory = "claude-code", ("CLAUDE.md", "projects/*/memory")
    before, after, read, write, edit = "PreToolUse", "PostToolUse", "Read", "Write", "Edit"
    also_before, timeout, names_sub_agents = ("mcp__.*",), 60, True

    def folder(self) -> str:
        return os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude")

    def loaded_at_start(self, cwd: str) -> list[str]:
        parts = cwd.split("/")
        folders = ["/".join(parts[:end]) for end in range(2, len(parts) + 1)]
        own = [f"{each}/{name}" for each in folders for name in IN_A_PROJECT if "CLAUDE" in name]
        return [f"{self.folder()}/CLAUDE.md", *own]

    def denial(self, reason: str) -> dict[str, object]:
        decision = {"permissionDecision": "deny", "permissionDecisionReason": reason}
        return {"hookSpecificOutput": {"hookEventName": self.before, **decision}}


class Gemini(HookedHost):
    name, memory = "gemini", ("GEMINI.md", "tmp/*/memory")
    before, after = "BeforeTool", "AfterTool"
    read, write, edit = "read_file", "write_file", "replace"
    timeout, names_sub_agents = 60_000, False

    def folder(self) -> str:
        return (os.environ.get("GEMINI_CLI_HOME") or os.path.expanduser("~")) + "/.gemini"

    def loaded_at_start(self, cwd: str) -> list[str]:
        return [f"{self.folder()}/GEMINI.md", f"{cwd}/GEMINI.md"]

    def denial(self, reason: str) -> dict[str, object]:
        return {"decision": "deny", "reason": reason}


class Codex(Host):
    """It reads through the shell, so no hook could tell what a chat has seen."""

    name, memory = "codex", ("AGENTS.md",)

    def folder(self) -> str:
        return os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex")


HOOKED = {host.name: host for host in (ClaudeCode(), Gemini())}
ALL = (*HOOKED.values(), Codex())
