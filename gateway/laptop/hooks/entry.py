"""`hook HOST`: reads the host's JSON, and is done at once unless it is about a watched file.

The host waits for this at every use of a file tool, so all else is imported only when needed.
"""

import json
import os
import sys

from gateway.laptop.files import watched
from gateway.laptop.hooks import tool_calls
from gateway.laptop.hooks.hosts import HookedHost
from gateway.paths import real_path

START = "SessionStart"


def main(host: HookedHost) -> int:
    if output := handle(host, sys.stdin.buffer.read() if sys.stdin else b""):
        print(json.dumps(output))
    return 0


def handle(host: HookedHost, given: bytes) -> dict[str, object] | None:
    try:
        event = json.loads(given)
        paths = _watched_paths(host, event)
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None  # Nothing shows that a watched file is meant, and no other may be held up.
    if not paths:
        return None
    from gateway.laptop.hooks.client import respond

    return respond(host, event, paths)


def _watched_paths(host: HookedHost, event: dict[str, object]) -> list[str]:
    name, chat, tool = event["hook_event_name"], event["session_id"], event.get("tool_name")
    cwd, given, paths = str(event.get("cwd", "")), event.get("tool_input"), []
    if not isinstance(chat, str) or name not in (START, host.before, host.after):
        return []
    if name == START:
        tool_calls.remove_old()
        # A chat that is resumed or cleared may still have an older copy.
        paths = host.loaded_at_start(cwd) if event.get("source") == "startup" else []
    elif name == host.before and str(tool).startswith("mcp__"):
        tool_calls.leave(event.get("tool_use_id"), chat, str(event.get("agent_id") or ""))
    elif tool in (host.read, host.write, host.edit) and isinstance(given, dict):
        paths = [os.path.join(cwd, os.path.expanduser(given["file_path"]))]
    listed = watched.paths() if paths else []
    return [path for path in {*map(real_path, paths)} if watched.covers(listed, path)]
