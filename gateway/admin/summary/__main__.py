"""The counting process. It answers questions from its input, and ends with it."""

import asyncio
import os
import pickle
import signal
import sys
from contextlib import suppress

from gateway.admin.summary.census import Census
from gateway.admin.summary.question import HEAD, Status
from gateway.ledger.base import LedgerDown, LedgerUnusable
from gateway.ledger.opening import open_journal
from gateway.wire.jsontext import dumps


async def _serve() -> None:
    census = None
    while True:
        ledger, question, deadline = pickle.load(sys.stdin.buffer)
        try:
            census = census or Census(open_journal(ledger))
            summary = await census.summary(question, deadline)
            answer = Status.TRUNCATED if summary["truncated"] else Status.WHOLE
            body = dumps(summary)
        except (LedgerDown, LedgerUnusable) as error:
            answer, body = Status.LEDGER_DOWN, str(error).encode()
        sys.stdout.buffer.write(HEAD.pack(answer, len(body)) + body)
        sys.stdout.buffer.flush()


signal.signal(signal.SIGINT, signal.SIG_IGN)  # A terminal's Ctrl-C is for the gateway.
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
os.nice(10)
with suppress(EOFError):
    asyncio.run(_serve())
