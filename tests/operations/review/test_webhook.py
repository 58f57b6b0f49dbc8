import asyncio
import base64
import hashlib
import hmac
import json

from aiohttp import web

from gateway.coherence.oversight import webhook
from tests.operations.review.kit import BOBS
from tests.support.operator import put
from tests.support.processes import eventually

SECRET = b"0123456789abcdef0123456789abcdef"


async def test_it_is_signed_retried_has_no_content_and_holds_up_no_write(
    serve, backend, aiohttp_server, monkeypatch
):
    monkeypatch.setattr(webhook, "PAUSES", (0, 0, 0))
    received, may_answer, statuses = [], asyncio.Event(), iter([500, 204, 500, 302, 404])

    async def receive(request):
        received.append((request.headers, await request.read()))
        await may_answer.wait()
        return web.Response(status=next(statuses), headers={"Location": "/hook"})

    app = web.Application()
    app.router.add_post("/hook", receive)
    url = str((await aiohttp_server(app)).make_url("/hook"))
    hook = {"url": url, "secret": "whsec_" + base64.b64encode(SECRET).decode()}
    gateway = await serve(backend.store(**BOBS, holds={"webhook": hook}))

    reply, _ = [await put(gateway.bob, "salaries", "Ada earns 100") for _ in range(2)]
    may_answer.set()
    await eventually(lambda: len(received) == 2)
    for headers, body in received:
        signed = b".".join(
            [reply.report["id"].encode(), headers["webhook-timestamp"].encode(), body]
        )
        signature = base64.b64encode(hmac.new(SECRET, signed, hashlib.sha256).digest()).decode()
        assert headers["webhook-signature"] == f"v1,{signature}"
        assert json.loads(body)["data"]["id"] == headers["webhook-id"] == reply.report["id"]
        assert b"salaries" not in body and b"Ada" not in body

    await put(gateway.bob, "other", "text")
    assert await eventually(lambda: gateway.metric("coherence_webhook_failures_total")) == 1
    assert len(received) == 5
