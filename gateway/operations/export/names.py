"""The file that holds an item. No key can name one outside `items/`, a hidden one, or another's."""

import re
import unicodedata
from collections.abc import Iterable
from urllib.parse import quote, unquote

from gateway.ledger.rows import slot

ITEMS = "items"
JSON = ".json"

_UNSAFE = re.compile(r'[%~<>:"|?*\\/]|^[. ]|[. ]$')
_LONGEST_NAME, _LONGEST_PATH = 150, 500  # bytes
_SHORTENED = 30  # characters


class Names:
    """Gives out files that differ from all in `taken`, also on a disk that ignores case."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._files: set[str] = set()
        self._folders: set[str] = set()
        for file in taken:
            self._take(file)

    def new(self, key: str, *, is_json: bool) -> str:
        ending = JSON * is_json
        parts = key.split("/")
        if is_json or not all(parts[1:]) or not key:
            parts = [key]
        elif not parts[0]:
            parts[:2] = [f"/{parts[1]}"]
        names = [*map(_escaped, parts)]
        file = "/".join([ITEMS, *names]) + ending
        fits = all(0 < len(name.encode()) <= _LONGEST_NAME for name in names)
        if not fits or len(file.encode()) > _LONGEST_PATH or not self._is_free(file):
            file = f"{ITEMS}/{_escaped(key)[:_SHORTENED]}~{slot(key)}{ending}"
        self._take(file)
        return file

    def _is_free(self, file: str) -> bool:
        name = folded(file)
        clash = name in self._files or name in self._folders
        return not clash and self._files.isdisjoint(_folders(name))

    def _take(self, file: str) -> None:
        self._files.add(name := folded(file))
        self._folders.update(_folders(name))


def folded(file: str) -> str:
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", file).casefold())


def is_safe(file: str) -> bool:
    """Whether a manifest may name this file."""
    first, *names = file.split("/")
    plain = all(name and name[0] != "." and "\\" not in name for name in names)
    return first == ITEMS and bool(names) and plain and file.isprintable()


def key_of(file: str, *, is_json: bool) -> str:
    """The key of a file that was added by hand."""
    return unquote(file.removeprefix(f"{ITEMS}/").removesuffix(JSON * is_json))


def _folders(file: str) -> list[str]:
    return [file[: found.start()] for found in re.finditer("/", file)]


def _escaped(name: str) -> str:
    name = _UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", name)
    if name.isprintable():
        return name
    return "".join(c if c.isprintable() else quote(c, errors="surrogatepass") for c in name)
