"""Qdrant and Chroma collections, and their synchronization with a site's chunks."""

import sys
from importlib.util import find_spec

from crawlmon.model import CrawlmonError
from crawlmon.model.action import VectorStoreKind

_CLIENT_NAMES = {  # The module, and the distribution that provides it.
    VectorStoreKind.QDRANT: ("qdrant_client", "qdrant-client"),
    VectorStoreKind.CHROMA: ("chromadb", "chromadb-client"),
}


def require_client(kind: VectorStoreKind) -> None:
    """Raise CrawlmonError if the optional client library for `kind` is not installed."""
    module_name, distribution_name = _CLIENT_NAMES[kind]
    if find_spec(module_name) is None:
        advice = (
            "The bundle does not include it, so install crawlmon as a Python package"
            if getattr(sys, "frozen", False)
            else "Install crawlmon"
        )
        raise CrawlmonError(
            f"A {kind.label} action requires {distribution_name}. {advice} with its `{kind}` extra."
        )
