"""Simulated results of the json and screenshot formats."""

import base64
import copy
from dataclasses import replace
from typing import Any

from crawlmon.simulator.providers.firecrawl.request_schemas import ScrapeOptions
from crawlmon.simulator.routing import Request, Response
from crawlmon.simulator.site import SimulatedPage, SimulatedSite

SCREENSHOT_PATH = "/storage/screenshots/"

_ONE_PIXEL_PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="
)


def add_format_results(site: SimulatedSite, options: ScrapeOptions, origin: str) -> SimulatedSite:
    """Return `site` with the requested formats in each page's `extra_fields`, unless it has them."""
    json_format = options.find_format("json")
    has_screenshot = options.find_format("screenshot") is not None
    if json_format is None and not has_screenshot:
        return site
    pages = [copy.copy(page) for page in site]
    for page_index, page in enumerate(pages):
        results = {}
        if json_format is not None:
            schema = json_format.get("schema") or {"properties": {"answer": {}}}
            results["json"] = _generate_value(schema, page)
        if has_screenshot:
            results["screenshot"] = f"{origin}{SCREENSHOT_PATH}{page_index}.png?Signature=simulated"
        page.extra_fields = results | dict(page.extra_fields)
    return replace(site, pages=pages)


async def get_screenshot(request: Request, file_name: str) -> Response:
    return Response(_ONE_PIXEL_PNG, headers={"Content-Type": "image/png"})


def _generate_value(schema: object, page: SimulatedPage) -> Any:
    """Return a value of the JSON Schema type of `schema`. Strings are the title of `page`."""
    match schema:
        case {"enum": [first_value, *_]}:
            return first_value
        case {"properties": dict(properties)}:
            return {name: _generate_value(child_schema, page) for name, child_schema in properties.items()}
        case {"type": "array", **keywords}:
            return [_generate_value(keywords.get("items"), page)]
        case {"type": "object"}:
            return {}
        case {"type": "number" | "integer"}:
            return len(page.url)
        case {"type": "boolean"}:
            return True
    return page.title
