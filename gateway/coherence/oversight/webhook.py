"""Tells a webhook that a write is held. It runs beside the requests, and no write waits for it.

The headers and the signature are those of the Standard Webhooks specification.
"""

import asyncio
import base64
import hmac
import logging
import time

import aiohttp

from gateway.config.holds import Webhook
from gateway.ledger.journal import timestamp
from gateway.ledger.rows import Hold
from gateway.stores.store import Store
from gateway.wire.jsontext import dumps

log = logging.getLogger(__name__)

PAUSES = (0, 2, 10, 60, 300, 1800)  # seconds before each try
_TIMEOUT = aiohttp.ClientTimeout(total=10)


async def announce(store: Store, webhook: Webhook, hold: Hold) -> None:
    data = {
        "id": hold.id,
        "store": hold.store,
        "principal": hold.principal,
        "tool": hold.head["tool"],
        "rule": hold.head["rule"]["index"],
        "count": hold.head["items"],
        "expires": timestamp(hold.expires),
    }
    body = dumps({"type": "write.held", "timestamp": timestamp(hold.at), "data": data})
    for pause in PAUSES:
        await asyncio.sleep(pause)
        if not (problem := await _post(webhook, hold.id, body)):
            return
        log.warning("store %s: the webhook was not told of %s: %s", store.name, hold.id, problem)
    store.meters.webhook_failures.inc()


async def _post(webhook: Webhook, name: str, body: bytes) -> str | None:
    """Return what went wrong, without the URL, which is often a secret itself."""
    sent = str(int(time.time()))
    signature = hmac.digest(webhook.key, f"{name}.{sent}.".encode() + body, "sha256")
    headers = {
        "Content-Type": "application/json",
        "webhook-id": name,
        "webhook-timestamp": sent,
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }
    try:
        async with (
            aiohttp.ClientSession(timeout=_TIMEOUT) as http,
            http.post(webhook.url, data=body, headers=headers, allow_redirects=False) as response,
        ):
            return None if 200 <= response.status < 300 else f"status {response.status}"
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        return type(error).__name__
