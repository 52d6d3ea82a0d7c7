"""Calls a collection with a timeout, and converts the errors of its client library."""

import time
from collections.abc import Callable
from contextlib import suppress

from crawlmon.model import CrawlmonError, Secrets
from crawlmon.model.action import VectorStoreKind, VectorTarget
from crawlmon.sinks.blocking_calls import call_before_deadline
from crawlmon.sinks.vector import require_client
from crawlmon.sinks.vector.collection import Collection
from crawlmon.utils.formatting import format_duration, strip_control_characters

_CALL_TIMEOUT_SECONDS = 300  # Chroma's client has no timeout.
_MAX_ERROR_CHARACTERS = 300


class CollectionConnection:
    def __init__(self, target: VectorTarget, api_key: str, deadline: float) -> None:
        require_client(target.store_kind)
        self._subject = f"{target.store_kind.label} at {target.location}"
        self._secrets = Secrets(api_key=api_key)
        self._deadline = deadline
        self.collection = self.call_client(lambda: _open_collection(target, api_key))

    def call_client[T](self, function: Callable[[], T]) -> T:
        """Return `function()`. Raises CrawlmonError, or TimeoutError at the monotonic `deadline`."""
        try:
            return call_before_deadline(
                function, min(self._deadline, time.monotonic() + _CALL_TIMEOUT_SECONDS)
            )
        except CrawlmonError:
            raise
        except TimeoutError:
            if time.monotonic() >= self._deadline:
                raise
            raise CrawlmonError(
                f"{self._subject} did not respond within {format_duration(_CALL_TIMEOUT_SECONDS)}."
            ) from None
        except Exception as error:  # The libraries raise many types, including Exception itself.
            raise CrawlmonError(f"{self._subject} failed: {self._describe_error(error)}") from None

    def close(self) -> None:
        with suppress(CrawlmonError, TimeoutError):
            self.call_client(self.collection.close)

    def _describe_error(self, error: Exception) -> str:
        # Both libraries keep the HTTP response only in the exception chain or an attribute.
        cause: BaseException | None = error
        text = str(error)
        while cause:
            response = getattr(cause, "response", cause)
            if status_code := getattr(response, "status_code", None):
                if status_code in (401, 403):
                    return f"HTTP {status_code}. Edit the action to enter a valid API key."
                if 300 <= status_code < 400:
                    return f"HTTP {status_code}. Redirects are not followed, so check the URL."
                # The message of a Qdrant error truncates the body, which could split the key.
                text = f"HTTP {status_code}: {getattr(response, 'content', b'').decode(errors='replace')}"
            cause = cause.__context__
        text = strip_control_characters(self._secrets.redact_text(text))[:_MAX_ERROR_CHARACTERS].strip()
        return (text or type(error).__name__) + ("" if text.endswith((".", "?")) else ".")


def _open_collection(target: VectorTarget, api_key: str) -> Collection:
    match target.store_kind:
        case VectorStoreKind.QDRANT:
            from crawlmon.sinks.vector.qdrant import QdrantCollection

            return QdrantCollection(target, api_key)
        case VectorStoreKind.CHROMA:
            from crawlmon.sinks.vector.chroma import ChromaCollection

            return ChromaCollection(target, api_key)
