"""The client for an OpenAI-compatible embeddings endpoint."""

import asyncio
import math
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import aclosing
from functools import partial

import msgspec
from msgspec import Struct

from crawlmon.documents.text_metrics import BYTES_PER_TOKEN
from crawlmon.model import CrawlmonError, PollErrorCode, ProviderError, Secrets, Source
from crawlmon.model.action import EmbeddingSettings
from crawlmon.net.api_client import RESPONSE_TIMEOUT_SECONDS, ApiClient
from crawlmon.pipeline.chunks import Chunk
from crawlmon.sinks.blocking_calls import call_before_deadline, sleep_interruptibly
from crawlmon.utils.backoff import compute_backoff_seconds

type Vector = list[float]

MAX_BATCH_INPUTS = 64
MAX_BATCH_TOKENS = 20_000
_MAX_RATE_LIMIT_RETRIES = 8
_MAX_SERVER_ERROR_RETRIES = 2
_INITIAL_RETRY_DELAY_SECONDS = 0.5
_MAX_RETRY_DELAY_SECONDS = 60
_REJECTED_INPUT_STATUS_CODES = (400, 413, 422)
# llama.cpp and some versions of Ollama report an input that is too long with HTTP 500.
_INPUT_TOO_LONG_PATTERN = re.compile(r"too (?:large|long)|context (?:length|size|window)", re.IGNORECASE)
_MAX_FLOAT32 = 3.4e38


class InputRejectedError(CrawlmonError):
    """The endpoint rejects the request's content. It may accept fewer inputs."""


class _Embedding(Struct):
    embedding: Vector
    index: int | None = None


class _Usage(Struct):
    total_tokens: int | None = None


class _Response(Struct):
    data: list[_Embedding]
    usage: _Usage | None = None


def estimate_tokens(text: str) -> int:
    return math.ceil(len(text.encode()) / BYTES_PER_TOKEN)


def iter_embedding_batches(chunks: Iterable[Chunk]) -> Iterator[list[Chunk]]:
    """Group `chunks` by MAX_BATCH_INPUTS and MAX_BATCH_TOKENS. A chunk above the latter is its own batch."""
    batch: list[Chunk] = []
    batch_tokens = 0
    for chunk in chunks:
        token_count = estimate_tokens(chunk.text)
        if batch and (len(batch) == MAX_BATCH_INPUTS or batch_tokens + token_count > MAX_BATCH_TOKENS):
            yield batch
            batch, batch_tokens = [], 0
        batch.append(chunk)
        batch_tokens += token_count
    if batch:
        yield batch


class EmbeddingClient:
    """Raises CrawlmonError, or TimeoutError at the monotonic `deadline`."""

    def __init__(self, settings: EmbeddingSettings, api_key: str, deadline: float) -> None:
        self.settings = settings
        self.token_count = 0  # As the endpoint reports it, or else estimated.
        self._secrets = Secrets(api_key=api_key)
        self._deadline = deadline

    def embed_texts(self, texts: Sequence[str]) -> list[Vector]:
        """Return one vector for each of `texts`, in order, and all of one dimension."""
        body: dict[str, object] = {"model": self.settings.model, "input": texts}
        if self.settings.dimensions:
            body["dimensions"] = self.settings.dimensions
        response = self._request_with_retries(body)
        reported_count = response.usage and response.usage.total_tokens
        self.token_count += reported_count or sum(map(estimate_tokens, texts))
        return self._validate_response(response, len(texts))

    def _request_with_retries(self, body: dict[str, object]) -> _Response:
        retry_index = 0
        while True:
            source = Source("embeddings", "embeddings", self.settings.endpoint.url)
            # A model that runs on a CPU can need minutes for a batch.
            client = ApiClient(source, self._secrets, "", read_timeout_seconds=RESPONSE_TIMEOUT_SECONDS)
            try:
                return call_before_deadline(partial(_send_request, client, body), self._deadline)
            except ProviderError as error:
                is_rate_limit = error.error_code is PollErrorCode.RATE_LIMIT
                max_retries = _MAX_RATE_LIMIT_RETRIES if is_rate_limit else _MAX_SERVER_ERROR_RETRIES
                delay_seconds = max(
                    client.rate_limited_until - time.time(),
                    compute_backoff_seconds(
                        retry_index, _INITIAL_RETRY_DELAY_SECONDS, _MAX_RETRY_DELAY_SECONDS
                    ),
                )
                if (
                    not (error.is_transient and error.status_code)
                    or _is_input_rejected(error)
                    or retry_index >= max_retries
                    or time.monotonic() + delay_seconds > self._deadline
                ):
                    raise self._convert_error(error) from None
            sleep_interruptibly(delay_seconds)
            retry_index += 1

    def _convert_error(self, error: ProviderError) -> CrawlmonError:
        subject = f"The embedding endpoint {self.settings.endpoint.url}"
        # The server's message is omitted, because it can quote part of the key.
        if error.error_code is PollErrorCode.MISSING_API_KEY:
            return CrawlmonError(f"{subject} requires an API key. Edit the action to enter one.")
        if error.error_code is PollErrorCode.INVALID_API_KEY:
            return CrawlmonError(f"{subject} rejects the API key. Edit the action to replace it.")
        if error.is_route_missing:
            return CrawlmonError(f"{subject} has no route /embeddings. The URL usually ends in /v1.")
        if _is_input_rejected(error):
            detail = ": ".join(filter(None, (f"HTTP {error.status_code}", error.server_message)))
            return InputRejectedError(f"{subject} rejected the request ({detail}).")
        return CrawlmonError(f"{subject} failed: {error}")

    def _validate_response(self, response: _Response, input_count: int) -> list[Vector]:
        subject = f"The embedding endpoint {self.settings.endpoint.url} returned"
        items = response.data
        if len(items) != input_count:
            raise CrawlmonError(f"{subject} {len(items):,} vectors for {input_count:,} inputs.")
        # Some servers omit `index`, or omit only a zero.
        if any(item.index is not None for item in items):
            items = sorted(items, key=lambda item: item.index or 0)
            if [item.index or 0 for item in items] != list(range(input_count)):
                raise CrawlmonError(f"{subject} indexes that are not 0 to {input_count - 1}, each once.")
        vectors = [item.embedding for item in items]
        dimension = self.settings.dimensions or len(vectors[0])
        for vector in vectors:
            if len(vector) != dimension:
                raise CrawlmonError(f"{subject} a vector of {len(vector):,} dimensions, not {dimension:,}.")
            if not 0 < math.hypot(*vector) < _MAX_FLOAT32:
                raise CrawlmonError(f"{subject} a vector that is empty, zero or out of range.")
        return vectors


def _is_input_rejected(error: ProviderError) -> bool:
    return error.status_code in _REJECTED_INPUT_STATUS_CODES or (
        error.status_code == 500 and bool(_INPUT_TOO_LONG_PATTERN.search(error.server_message))
    )


def _send_request(client: ApiClient, body: dict[str, object]) -> _Response:
    async def read_body() -> bytes:
        async with aclosing(client):
            return (await client.send_request("POST", "/embeddings", body)).body

    return client.parse_response(asyncio.run(read_body()), msgspec.json.Decoder(_Response).decode)
