"""Converts a Markdown file with optional YAML front matter to a document."""

import json
import re
from contextlib import suppress
from pathlib import PurePath

from crawlmon.importers.fingerprint import JsonObject
from crawlmon.model import CrawlmonError
from crawlmon.utils.lenient_json import JSON_ERRORS

MARKDOWN_EXTENSIONS = (".md", ".markdown", ".mdx")

_FRONT_MATTER_PATTERN = re.compile(r"---[ \t]*\r?\n((?=[\w\"'#]).*?\n)---[ \t]*(?:\r?\n){0,2}", re.DOTALL)
_MAX_FRONT_MATTER_LENGTH = 1 << 20
_KEY_VALUE_PATTERN = re.compile(r"^([\w:.-]+):[ \t]+(.+?)\s*$", re.MULTILINE)
_HEADING_PATTERN = re.compile(r"^# +(.+)", re.MULTILINE)


def parse_markdown_file(name: str, data: bytes) -> JsonObject:
    """The URL and status come only from the front matter. `name` is the title of a page without one."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise CrawlmonError("The file is not UTF-8 or UTF-16 text.") from None
    metadata: JsonObject = {}
    if (match := _FRONT_MATTER_PATTERN.match(text, endpos=_MAX_FRONT_MATTER_LENGTH)) and (
        metadata := _parse_front_matter(match[1])
    ):
        text = text[match.end() :]
    if "content_hash" in metadata and "final_url" in metadata:  # A file of crawlmon's Markdown export.
        return metadata | {"markdown": text}
    if not metadata.get("title"):
        heading_match = _HEADING_PATTERN.search(text)
        metadata["title"] = heading_match[1].strip() if heading_match else PurePath(name).stem
    return {"markdown": text, "metadata": metadata}


def _parse_front_matter(text: str) -> JsonObject:
    """Return the keys that have a scalar value, as strings."""
    import yaml

    with suppress(yaml.YAMLError, *JSON_ERRORS):
        # The base loader builds only strings, lists and dicts.
        values = yaml.load(text, yaml.BaseLoader)
        if isinstance(values, dict):
            return {key: value for key, value in values.items() if isinstance(value, str)}
    # Scripts often write `title: Beans: a guide`, which is not valid YAML.
    return {key: value.strip("\"'") for key, value in _KEY_VALUE_PATTERN.findall(text)}
