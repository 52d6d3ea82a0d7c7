"""The link graph of a crawl, stored inverted: one row per target URL, with the links to it in one blob."""

from compression import zstd
from typing import Any

import apsw
import msgspec
import xxhash
from msgspec import Struct, field

from crawlmon.model.audit import LinkStatus
from crawlmon.store.database import fetch_rows
from crawlmon.utils.url_keys import compute_url_key

_MIN_COMPRESSED_BYTES = 200
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_MSGPACK_ARRAY_32 = b"\xdd"

# The index of the referring page, the fragment, and the text. The text is None if it repeats the last one.
type EncodedLink = tuple[int, str, str | None]

_encode_msgpack = msgspec.msgpack.Encoder().encode
_decode_msgpack = msgspec.msgpack.Decoder(list[EncodedLink]).decode


class IncomingLinks(Struct, gc=False):
    """The links to one URL. They are encoded as they are added, because a crawl can have millions."""

    data: bytearray = field(default_factory=bytearray)
    link_count: int = 0
    page_count: int = 0
    last_page_index: int = -1
    last_text_hash: int | None = None
    has_fragments: bool = False

    def add_link(self, page_index: int, fragment: str, text: str) -> None:
        """Add the links of one page consecutively."""
        self.link_count += 1
        if page_index != self.last_page_index:
            self.last_page_index = page_index
            self.page_count += 1
        if fragment:
            self.has_fragments = True
        if (text_hash := hash(text)) == self.last_text_hash:
            self.data += _encode_msgpack((page_index, fragment, None))
        else:
            self.last_text_hash = text_hash
            self.data += _encode_msgpack((page_index, fragment, text))

    def encode_links(self) -> bytes:
        return _MSGPACK_ARRAY_32 + self.link_count.to_bytes(4) + self.data

    def decode_links(self) -> list[EncodedLink]:
        return _decode_msgpack(self.encode_links())


class LinkTarget(Struct, gc=False):
    url: str
    url_key: str
    final_url_key: str
    status: LinkStatus
    detail: str
    page_id: int | None
    is_internal: bool
    needs_check: bool
    links: IncomingLinks


class TargetStatus(Struct):
    status: LinkStatus
    detail: str
    page_id: int | None
    is_internal: bool


def build_target_row(crawl_id: int, target: LinkTarget, compressor: zstd.ZstdCompressor) -> tuple[Any, ...]:
    """Return the columns of `link_targets` after `id`."""
    data = target.links.encode_links()
    return (
        target.url,
        _hash_key(crawl_id, target.url_key),
        None if target.final_url_key == target.url_key else _hash_key(crawl_id, target.final_url_key),
        target.status,
        target.detail,
        target.page_id,
        target.is_internal,
        target.needs_check,
        target.links.page_count,
        data if len(data) < _MIN_COMPRESSED_BYTES else compressor.compress(data, compressor.FLUSH_FRAME),
    )


def read_target_status(db: apsw.Connection, crawl_id: int, url: str) -> TargetStatus | None:
    query = "SELECT status, detail, page_id, is_internal FROM link_targets WHERE url_hash = ? AND url = ?"
    for status, detail, page_id, is_internal in fetch_rows(db, query, _hash_url(crawl_id, url), url):
        return TargetStatus(LinkStatus(status), detail, page_id, bool(is_internal))
    return None


def read_referrer_texts(
    db: apsw.Connection, crawl_id: int, url: str, fragment: str, *, is_exact: bool
) -> list[tuple[int, str]]:
    """Return the index and the link text of each page that links to `url`, in insertion order.

    Unless `is_exact`, this includes links to other spellings of `url`, and to URLs that redirect to it. A
    `fragment` that is not empty selects only the links that have it.
    """
    url_hash = _hash_url(crawl_id, url)
    if is_exact:
        rows = fetch_rows(db, "SELECT links FROM link_targets WHERE url_hash = ? AND url = ?", url_hash, url)
    else:
        query = "SELECT links FROM link_targets WHERE url_hash = ?1 OR final_url_hash = ?1"
        rows = fetch_rows(db, query, url_hash)
    texts: dict[int, str] = {}
    for (data,) in rows:
        text = ""
        links = _decode_msgpack(zstd.decompress(data) if data.startswith(_ZSTD_MAGIC) else data)
        for page_index, link_fragment, link_text in links:
            text = text if link_text is None else link_text
            if fragment in ("", link_fragment) and not texts.get(page_index):
                texts[page_index] = text
    return sorted(texts.items())


def _hash_url(crawl_id: int, url: str) -> int:
    return _hash_key(crawl_id, compute_url_key(url))


def _hash_key(crawl_id: int, url_key: str) -> int:
    return xxhash.xxh3_64_intdigest(url_key.encode(errors="replace"), seed=crawl_id) >> 1
