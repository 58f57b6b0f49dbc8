"""The list of watched files and folders. A host's hook imports this, and has 60 ms."""

import json
import os
from collections.abc import Iterator

from gateway.paths import is_within
from gateway.service import state

KINDS = (".md", ".markdown", ".mdc", ".mdx", ".txt", ".org", ".rst", ".adoc")
_DEPENDENCIES = ("node_modules", "site-packages", "venv", "vendor", "__pycache__", "Library")


def list_file() -> str:
    return os.path.join(state.directory(), "watched.json")


def paths() -> list[str]:
    """Return the real path of each. Raises OSError or ValueError if the list is damaged."""
    try:
        with open(list_file(), "rb") as stream:
            listed = json.load(stream)
    except (FileNotFoundError, NotADirectoryError):
        return []
    if not isinstance(listed, list) or not all(isinstance(each, str) for each in listed):
        raise ValueError("it is no list of paths")
    return listed


def covers(watched: list[str], path: str) -> bool:
    """Return whether the file is watched by itself, or is a note in a watched folder."""
    return path in watched or (
        path.lower().endswith(KINDS)
        and any(
            is_within(path, each) and not any(map(_is_skipped, path[len(each) :].split("/")))
            for each in watched
        )
    )


def files_in(watched: list[str]) -> Iterator[str]:
    """Yield each covered file that exists. Links are not followed."""
    for each in watched:
        found = [each]
        for folder, folders, names in os.walk(each):
            folders[:] = [name for name in folders if not _is_skipped(name)]
            found += (os.path.join(folder, name) for name in names)
        yield from (path for path in found if covers([each], path) and is_plain_file(path))


def is_plain_file(path: str) -> bool:
    return os.path.isfile(path) and os.path.realpath(path) == path


def _is_skipped(name: str) -> bool:
    return name.startswith(".") or name in _DEPENDENCIES
