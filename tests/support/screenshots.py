"""Images, and documents with screenshot links."""

import base64
import struct
import zlib

from tests.support.crawls import build_document
from tests.support.exports import SITE_URL


def build_png(width=2, height=2):
    def build_chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    pixels = b"IDAT" + zlib.compress((b"\0" + b"\x20\x80\xe0" * width) * height)
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(build_chunk, (header, pixels, b"IEND")))


PNG_IMAGE = build_png()
PNG_DATA_URI = f"data:image/png;base64,{base64.b64encode(PNG_IMAGE).decode()}"


def build_screenshot_document(screenshot_url, path="/a"):
    return build_document(f"{SITE_URL}{path}", f"The text of {path}.") | {"screenshot": screenshot_url}
