"""Edge-case documents and export helpers."""

import json

from crawlmon.export import ExportRequest, PageSelection, export_crawl
from tests.support.crawls import build_document

SITE_URL = "https://example.com"
SAMPLE_TEXT = " ".join(f"word{index}" for index in range(80))

EDGE_CASE_DOCUMENTS = [
    build_document(f"{SITE_URL}/", "Home 🎉 日本語", "Home", description="The site.", language="en"),
    build_document(f"{SITE_URL}/docs/a", "a\x00b\x1b\r\nc\u2028d", "no", robots=["index", "follow"]),
    build_document(
        f"{SITE_URL}/docs/A", '=HYPERLINK("https://example.com")', "=1+1", description=["@one", "two"]
    ),
    build_document(f"{SITE_URL}/docs/a", "---\ntitle: forged\n---\n", 'a: "b"\n---\n# c --> \x85\x7f\ufffe'),
    build_document(f"{SITE_URL}/docs/a.md/b", "- [x](y), 'z'\\", " \t+1", status=404),
    build_document(f"{SITE_URL}/../../../escape", "<r><t>x</t></r>", "<r></r></is><f>1</f>"),
    build_document(f"{SITE_URL}/%2e%2e/%2Fetc/CON", "_x0041_", "1.10", status=None),
    build_document(
        f"{SITE_URL}/a (b)/c]?q=<d>|*#e", "  spaces  ", "[x](https://example.org) ]", description={"a": 1}
    ),
    build_document(f"{SITE_URL}/{'長' * 400}/{'x' * 3000}", "", "t" * 40_000),
    build_document("file:///C:\\Windows\\nul.txt", "🎉" * 20_000, ""),
    build_document(f"{SITE_URL}/large", "Five megabytes. " * 330_000, "Large"),
]
EDGE_CASE_DOCUMENTS[1]["metadata"]["url"] = f"{SITE_URL}/b"


def export_to_path(
    store, crawl, output, format_name="jsonl", *, overwrite=False, split_bytes=None, **selection
):
    request = ExportRequest(
        crawl_id=crawl.id,
        format_name=format_name,
        output=str(output),
        selection=PageSelection(**selection),
        overwrite=overwrite,
        split_bytes=split_bytes,
    )
    return export_crawl(store, request)


def read_jsonl(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def build_documents(count, text=SAMPLE_TEXT):
    return [
        build_document(f"{SITE_URL}/p/{index}", f"{index} {text}", f"Page {index}") for index in range(count)
    ]


def snapshot_directory(directory):
    """Map each relative path in `directory` to the file's bytes, or to None for a subdirectory."""
    return {
        path.relative_to(directory).as_posix(): path.read_bytes() if path.is_file() else None
        for path in directory.rglob("*")
    }
