"""Adds our hooks to a host's settings, or takes them out. All else in the file stays."""

import codecs
import json
import os
import re
import shlex
import sys
from pathlib import Path

from gateway.laptop.hooks.entry import START
from gateway.laptop.hooks.hosts import HookedHost
from gateway.service import state
from gateway.wire import jsontext
from gateway.wire.jsontext import Json


def entries(host: HookedHost) -> Json:
    """Return our part of the settings' `hooks`."""
    script = Path(sys.executable).with_name("coherence-gateway")
    program = [str(script)] if script.exists() else [sys.executable, "-P", "-m", "gateway"]
    # A host may not pass this variable on.
    chosen = ["env", f"COHERENCE_STATE_DIR={state.directory()}"] if state.chosen() else []
    command = shlex.join([*chosen, *program, "hook", host.name])
    hooks = [{"type": "command", "command": command, "timeout": host.timeout}]

    def for_tools(*tools: str) -> list[Json]:
        return [{"matcher": f"^({'|'.join(tools)})$", "hooks": hooks}]

    return {
        START: [{"hooks": hooks}],
        host.before: for_tools(host.write, host.edit, *host.also_before),
        host.after: for_tools(host.read, host.write, host.edit),
    }


def file_of(host: HookedHost) -> Path:
    return Path(os.path.realpath(f"{host.folder()}/settings.json"))


def edited(raw: bytes, host: HookedHost, *, install: bool) -> bytes:
    """Return the file with or without our entries, in its own layout. Raises ValueError."""
    text = raw.decode("utf-8-sig")
    before = jsontext.loads(text.encode()) if text.strip() else {}
    hooks = before.get("hooks", {}) if isinstance(before, dict) else None
    if not isinstance(hooks, dict):
        raise ValueError("it, or its `hooks`, is not an object")
    wanted = entries(host) if install else {}
    after = {}
    for event in hooks | wanted:
        groups, ours = hooks.get(event, []), wanted.get(event, [])
        if isinstance(groups, list):
            others = _without_ours(groups, host)
            current = [each for each in groups if each not in ours] == others
            if others or ours or not groups:
                in_place = current and len(groups) == len(others + ours)
                after[event] = groups if in_place else others + ours
        elif ours:
            raise ValueError(f"its `hooks.{event}` is not a list")
        else:
            after[event] = groups
    if after == hooks:
        return raw
    settings = before | {"hooks": after} if after else jsontext.without(before, "hooks")
    indent = found[1] if (found := re.search(r'\n([ \t]+)"', text)) else "  "
    new = json.dumps(settings, indent=indent, ensure_ascii=False, allow_nan=False)
    new += "\n" if text.endswith("\n") or not text else ""
    bom = codecs.BOM_UTF8 if raw.startswith(codecs.BOM_UTF8) else b""
    return bom + (new.replace("\n", "\r\n") if "\r\n" in text else new).encode()


def _without_ours(groups: list[Json], host: HookedHost) -> list[Json]:
    """An entry is ours by its command, wherever the program was installed at the time."""
    ours = re.compile(rf"(coherence-gateway'?|-m gateway) hook {host.name}$")
    kept = []
    for group in groups:
        listed = group.get("hooks") if isinstance(group, dict) else None
        if not isinstance(listed, list) or not listed:
            kept.append(group)
        elif others := [
            each
            for each in listed
            if not (isinstance(each, dict) and ours.search(str(each.get("command"))))
        ]:
            kept.append(group | {"hooks": others})
    return kept
