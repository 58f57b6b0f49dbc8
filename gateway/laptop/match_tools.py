"""Lists a server's tools, calling none, and prints the pack that fits. Usage: COMMAND..."""

import asyncio
import os
import shlex
import sys

from gateway.authoring.client import connect, first_contact
from gateway.authoring.first_config import recognise
from gateway.config.settings import Backend
from gateway.failure import Failure
from gateway.telemetry import logs

_SECONDS = 50  # Hosts wait about a minute for a server to start.


async def _pack(command: list[str]) -> str:
    backend = Backend.model_construct(command=command, env=dict(os.environ))
    try:
        async with connect("memory", backend) as client, asyncio.timeout(_SECONDS):
            tools = await first_contact(client)
    except TimeoutError:
        raise Failure(
            f"the server listed no tools in {_SECONDS} s. If it has yet to be downloaded, run its "
            "command once in a terminal; or else name its pack with --policy"
        ) from None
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


if __name__ == "__main__":
    logs.configure("error")
    try:
        print(asyncio.run(_pack(sys.argv[1:])))
    except Failure as failure:
        print(failure)
        sys.exit(1)
