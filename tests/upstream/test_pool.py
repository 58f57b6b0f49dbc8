import asyncio
from contextlib import suppress

import pytest
from yarl import URL

from gateway.upstream.pool import Broken, Pool, Unreachable
from tests.support.processes import free_port

OK = b"HTTP/1.1 200 OK\r\n"
SIZED = OK + b"Content-Length: 5\r\n\r\nhello"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n"


@pytest.fixture
async def server():
    """Answers each request with the next of `replies`: its pieces in turn. None hangs up."""

    async def answer(reader, writer):
        server.connections += 1
        with suppress(OSError, asyncio.IncompleteReadError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                server.heads.append(head)
                for piece in server.replies.pop(0):
                    if piece is None:
                        return writer.close()
                    writer.write(piece)
                    await writer.drain()
                    await asyncio.sleep(0.001)
        return writer.close()

    async def get(**options):
        with await pool.request("GET", url, {}, **options) as response:
            body = b""
            while chunk := await response.read():
                body += chunk
            return response.status, body

    server = await asyncio.start_server(answer, "127.0.0.1", 0)
    url = URL(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/a b?c=d")
    pool = Pool(url, {"Host": "inner.example"}, None)
    server.replies, server.heads, server.connections, server.get = [], [], 0, get
    yield server
    pool.close()
    server.close()


@pytest.mark.parametrize(
    "raw", [SIZED, CHUNKED, b"HTTP/1.1 103 Early Hints\r\nA: b\r\n\r\n" + SIZED]
)
async def test_a_reply_split_anywhere_is_whole_and_its_connection_is_used_again(server, raw):
    for split in range(1, len(raw)):
        server.replies.append([raw[:split], raw[split:]])
        assert await server.get() == (200, b"hello")
    assert server.connections == 1
    assert server.heads[0].startswith(b"GET /a%20b?c=d HTTP/1.1\r\nhost: inner.example\r\n")


async def test_a_body_may_end_with_its_connection(server):
    server.replies = [[b"HTTP/1.0 200 OK\r\n\r\nhel", b"lo", None], [SIZED]]
    assert [await server.get(), await server.get()] == [(200, b"hello")] * 2


async def test_a_body_larger_than_the_buffer_arrives_whole(server):
    size = 5 * 2**20
    server.replies = [[OK + b"Content-Length: %d\r\n\r\n" % size + b"x" * size], [SIZED]]
    assert [len((await server.get())[1]) for _ in range(2)] == [size, 5]


@pytest.mark.parametrize(
    "pieces",
    [
        [None],
        [SIZED[:-1], None],
        [CHUNKED[:-5], None],
        [b"hello\r\n"],
        [OK + b"A: " + b"b" * 2**19],
    ],
    ids=["nothing", "short", "no last chunk", "not HTTP", "endless head"],
)
async def test_a_reply_that_is_not_whole_is_never_taken_for_one(server, pieces):
    server.replies = [pieces, [SIZED]]
    with pytest.raises(Broken):
        await server.get()
    assert await server.get() == (200, b"hello")


@pytest.mark.parametrize("pieces", [[SIZED + SIZED.replace(b"hello", b"stale")], [SIZED, b"stale"]])
async def test_bytes_that_nobody_asked_for_reach_no_other_caller(server, pieces):
    server.replies = [pieces, [SIZED]]
    assert await server.get() == (200, b"hello")
    await asyncio.sleep(0.1)
    assert (await server.get(), server.connections) == ((200, b"hello"), 2)


async def test_nothing_is_sent_without_leave(server):
    def refuse():
        raise LookupError

    with pytest.raises(LookupError):
        await server.get(leave=refuse)
    server.replies = [[SIZED]]
    await server.get()
    assert len(server.heads) == 1


async def test_a_closed_port_is_unreachable():
    url = URL(f"http://127.0.0.1:{free_port()}")
    with pytest.raises(Unreachable, match="ConnectionRefusedError"):
        await Pool(url, {}, None).request("GET", url, {})
