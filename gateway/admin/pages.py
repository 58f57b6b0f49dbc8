"""The console's files. Each has a route of its own, so no request can name another file."""

from functools import partial
from pathlib import Path

from aiohttp import web

_FILES = Path(__file__).with_name("console")
# Not the system's table of types: a browser refuses a module that it gets wrong.
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}


def is_page(path: str) -> bool:
    return path == "/" or path.startswith("/console/")


def routes() -> list[web.RouteDef]:
    files = (file for file in sorted(_FILES.rglob("*")) if file.suffix in _TYPES)
    return [web.get(_path(file), partial(_send, file)) for file in files]


def _path(file: Path) -> str:
    return "/" if file.suffix == ".html" else f"/console/{file.relative_to(_FILES).as_posix()}"


async def _send(file: Path, request: web.Request) -> web.FileResponse:
    return web.FileResponse(file, headers={"Content-Type": f"{_TYPES[file.suffix]}; charset=utf-8"})
