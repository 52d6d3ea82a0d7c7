"""Builders of re-crawls, and functions that corrupt a store."""

import json
from compression import zstd
from random import Random

from crawlmon.store.database import fetch_rows, fetch_value
from tests.support.crawls import build_document


def generate_text(seed, word_count=200):
    """Return random words of eight letters."""
    letters = Random(seed).randbytes(4 * word_count).hex(" ", 4)
    return letters.translate(str.maketrans("0123456789", "ghijklmnop"))


def build_crawl_documents(job_id, text_seeds, word_count=200):
    """Return one document per seed. The seed determines the URL and text, and `job_id` the `scrapeId`."""
    return [
        build_document(f"https://e.test/{seed}", generate_text(seed, word_count), scrapeId=f"{job_id}-{seed}")
        for seed in text_seeds
    ]


def corrupt_row(store, table, row_id=None):
    """Zero up to 64 bytes in the middle of the column `data`. The default row is the first."""
    row_id = row_id or fetch_value(store.db, f"SELECT min(id) FROM {table}")
    with store.db.blob_open("main", table, "data", row_id, True) as blob:
        blob.seek(blob.length() // 2)
        blob.write(bytes(min(64, blob.length() // 2)))


def read_pack_bytes(store):
    return b"".join(zstd.decompress(frame) for (frame,) in fetch_rows(store.db, "SELECT data FROM packs"))


def read_documents(store, crawl):
    return [json.loads(store.pages.read_json(row)) for row in store.pages.iter_pages(crawl.id, 10**6)]
