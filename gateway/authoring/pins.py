"""A store's live tool definitions, how they differ from the pinned ones, and accepting them."""

import asyncio
import difflib
from pathlib import Path

from gateway.authoring.client import connect
from gateway.authoring.files import replace_whole
from gateway.authoring.layout import layout
from gateway.config.load import Config
from gateway.failure import Failure
from gateway.policy.tools.toolbox import is_pinned, pinned_part
from gateway.upstream.channel import UpstreamError
from gateway.wire.jsontext import Json
from gateway.wire.messages import RpcError


async def live_definitions(config: Config, name: str) -> dict[str, Json]:
    store = config.settings.stores[name]
    async with connect(name, store, config.base) as client:
        try:
            async with asyncio.timeout(store.timeouts.read):
                tools = await client.tools()
        except TimeoutError:
            raise Failure(f"the store {name} listed no tools within timeouts.read") from None
        except UpstreamError as error:
            raise Failure(f"the store {name} {error}; `pin` needs it running") from None
        except RpcError as error:
            raise Failure(f"the store {name} refused to list its tools: {error}") from None
    return {tool: pinned_part(definition) for tool, definition in tools.items()}


def differences(pinned: dict[str, Json], live: dict[str, Json]) -> list[str]:
    lines = []
    for name in sorted(pinned.keys() | live.keys()):
        if name not in live or not is_pinned(name, live[name], pinned):
            what = "removed" if name not in live else "changed" if name in pinned else "new"
            old, new = (layout(x[name]).split("\n") if name in x else [] for x in (pinned, live))
            lines.append(f"{what}: {layout(name)}")
            lines += list(difflib.unified_diff(old, new, lineterm=""))[2:]
    return lines


def accept(file: Path, live: dict[str, Json]) -> None:
    try:
        replace_whole(file, layout(live) + "\n")
    except OSError as error:
        raise Failure(
            f"cannot write {file}: {error.strerror}; accept in a copy of the config that you can "
            "write beside, and deploy the file with it"
        ) from None
