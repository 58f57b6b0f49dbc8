"""Lists a server's tools, calling none. Usage: FILE COMMAND...

It writes the name of the pack that fits to FILE, or else prints why it cannot.
"""

import asyncio
import os
import shlex
import sys
from pathlib import Path

from gateway.authoring.client import connect, explained, first_contact
from gateway.authoring.first_config import recognise
from gateway.config.settings import Backend
from gateway.failure import Failure
from gateway.service import private
from gateway.telemetry import logs
from gateway.upstream.server import FIRST_START_SECONDS


async def _pack(command: list[str]) -> str:
    backend = Backend.model_construct(command=command, env=dict(os.environ))
    async with connect("memory", backend) as client:
        with explained(client):
            await client.upstream.connection(FIRST_START_SECONDS + 5)
        tools = await first_contact(client)
    if not (known := recognise(tools, client.upstream.server)):
        raise _no_pack(command, f"no shipped pack fits this server's {len(tools)} tools")
    return known[0]


def _no_pack(command: list[str], why: str) -> Failure:
    given = shlex.join(command)
    return Failure(
        f"{why}, so it cannot be guarded. Draft a pack for it:\n"
        f"  coherence-gateway init --try -- {given}\n"
        "Then name that pack, and the server's data, in the host's entry:\n"
        f"  coherence-gateway stdio --policy PACK.yaml --data PATH -- {given}"
    )


# With no parent, it is not ended by a host that ends all that descends from its window.
if __name__ == "__main__" and not os.fork():
    logs.configure("error")
    try:
        pack = asyncio.run(_pack(sys.argv[2:]))
        os.close(private.create(Path(sys.argv[1]), pack.encode()))
    except (Failure, OSError) as failure:
        print(failure)
