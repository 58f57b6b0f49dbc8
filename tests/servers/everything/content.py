"""One content block of each kind."""

import base64
import io
import struct
import wave
import zlib

from mcp import types


def _png():
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    one_grey_pixel = b"IHDR" + struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0)
    chunks = [one_grey_pixel, b"IDAT" + zlib.compress(b"\x00\x80"), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))


def _wav():
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16))
    return buffer.getvalue()


IMAGE = types.ImageContent(data=base64.b64encode(_png()).decode(), mime_type="image/png")
AUDIO = types.AudioContent(data=base64.b64encode(_wav()).decode(), mime_type="audio/wav")


def text(value):
    return types.TextContent(text=value)


def embedded(uri):
    return types.EmbeddedResource(
        resource=types.TextResourceContents(uri=uri, mime_type="text/plain", text="Embedded.")
    )
