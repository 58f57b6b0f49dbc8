"""An MCP server on stdio for the watched files, whose paths are its arguments.

It keeps bytes exact. A byte that is not UTF-8 stands in a text as half of a surrogate pair.
"""

import json
import os
import sys
from contextlib import suppress
from typing import Any

from gateway.laptop.files import watched
from gateway.paths import replace_file

_MODERN = "2026-07-28"
_LARGEST = 8 * 2**20
_TOOLS = {
    "list_memory_files": (),
    "read_memory_file": ("path",),
    "write_memory_file": ("path", "text"),
    "delete_memory_file": ("path",),
}


def call(paths: list[str], tool: str, path: str = "", text: str = "") -> dict[str, Any]:
    """Raises OSError or ValueError."""
    if tool == "list_memory_files":
        return {"paths": sorted(set(watched.files_in(paths)))}
    if os.path.normpath(path) != path or not watched.covers(paths, path):
        raise ValueError("this file is not watched; see `coherence-gateway watch --list`")
    if tool == "read_memory_file":
        return {"text": _read(path)}
    if os.path.realpath(path) != path:
        raise ValueError("its path leads through a link, and so to another file")
    if tool == "write_memory_file":
        os.makedirs(os.path.dirname(path), exist_ok=True)
        replace_file(path, text.encode(errors="surrogateescape"))
    else:
        with suppress(FileNotFoundError):
            os.unlink(path)
    return {}


def _read(path: str) -> str | None:
    # A file that may not be looked at raises another error, and is not taken for deleted.
    with suppress(FileNotFoundError, NotADirectoryError):
        os.lstat(path)
        if watched.is_plain_file(path):
            with open(path, "rb") as stream:
                if len(raw := stream.read(_LARGEST + 1)) > _LARGEST:
                    raise ValueError(f"it is larger than {_LARGEST >> 20} MiB")
            return raw.decode(errors="surrogateescape")
    return None


def _answer(paths: list[str], method: str, params: dict[str, Any]) -> dict[str, Any]:
    result: dict[str, Any] = {"ttlMs": 3_600_000, "cacheScope": "private"}
    if method == "server/discover":
        result |= {"supportedVersions": [_MODERN], "capabilities": {"tools": {}}}
    elif method == "tools/list":
        result |= {"tools": [_definition(*each) for each in _TOOLS.items()]}
    elif method == "tools/call" and params["name"] in _TOOLS:
        try:
            data = call(paths, params["name"], **params.get("arguments", {}))
            result = {"content": [], "structuredContent": data}
        except (OSError, ValueError) as error:
            problem = getattr(error, "strerror", None) or str(error)
            result = {"content": [{"type": "text", "text": problem}], "isError": True}
    else:
        return {"error": {"code": -32601, "message": "Method not found."}}
    return {"result": result | {"resultType": "complete"}}


def _definition(name: str, arguments: tuple[str, ...]) -> dict[str, Any]:
    properties = {argument: {"type": "string"} for argument in arguments}
    schema = {"type": "object", "properties": properties, "required": arguments}
    return {"name": name, "inputSchema": schema | {"additionalProperties": False}}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin.buffer):
        if "id" in request:
            answer = _answer(sys.argv[1:], request["method"], request.get("params", {}))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | answer), flush=True)
