import time

import pytest

from crawlmon.model import CrawlmonError
from crawlmon.model.action import EmbeddingSettings, Endpoint
from crawlmon.pipeline.chunks import Chunk
from crawlmon.sinks.embeddings import EmbeddingClient, iter_embedding_batches
from tests.support.vector_stores import API_KEY, MODEL, EmbeddingServer, build_json_response, compute_vector
from tests.support.web_site import SiteResponse, WebSite, build_redirect


@pytest.fixture
def server():
    with EmbeddingServer() as embedding_server:
        yield embedding_server


def create_client(server, timeout_seconds=30):
    settings = EmbeddingSettings(Endpoint(server.base_url), MODEL)
    return EmbeddingClient(settings, API_KEY, time.monotonic() + timeout_seconds)


def build_items(*pairs):
    return build_json_response({"data": [{"index": index, "embedding": vector} for index, vector in pairs]})


def test_vectors_are_ordered_by_index(server):
    client = create_client(server)
    assert client.embed_texts(["a", "b", "c"]) == [compute_vector(text) for text in "abc"]
    assert client.token_count == 21
    assert server.requests[0].headers["Authorization"] == f"Bearer {API_KEY}"


@pytest.mark.parametrize(
    ("text", "chunk_count", "expected_sizes"),
    [("a", 130, [64, 64, 2]), ("語" * 10_000, 5, [2, 2, 1]), ("a" * 100_000, 2, [1, 1])],
    ids=["count", "tokens", "oversized"],
)
def test_batches_are_limited_by_count_and_tokens(text, chunk_count, expected_sizes):
    chunks = [Chunk("", "", "", "", (), text)] * chunk_count
    assert [len(batch) for batch in iter_embedding_batches(chunks)] == expected_sizes


def test_rate_limit_is_retried_after_its_delay(server):
    responses = [build_json_response({}, 429, **{"Retry-After": "1"})]
    server.intercept = lambda texts: responses and responses.pop()
    assert create_client(server).embed_texts(["a"]) == [compute_vector("a")]
    assert server.requests[1].received_at - server.requests[0].received_at >= 1


def test_server_error_is_retried(server):
    responses = [SiteResponse(status=503)]
    server.intercept = lambda texts: responses and responses.pop()
    assert create_client(server).embed_texts(["a"]) == [compute_vector("a")]


@pytest.mark.parametrize(
    ("response", "expected_message"),
    [
        (build_items((0, [1])), "1 vectors for 2 inputs"),
        (build_items((0, [1]), (0, [2])), "indexes"),
        (build_items((1, [1]), (2, [2])), "indexes"),
        (build_items((0, [1]), (1, [1, 2])), "2 dimensions, not 1"),
        (build_items((0, []), (1, [])), "empty"),
        (build_items((0, [1]), (1, [0])), "zero"),
        (build_items((0, [1]), (1, [1e300])), "out of range"),
        (build_items((0, [1]), (1, [float("nan")])), "could not be parsed"),
        (SiteResponse("<html>"), "could not be parsed"),
        (SiteResponse("404 page not found", 404), "ends in /v1"),
        (build_json_response({"error": {"message": f"Bad key {API_KEY[:12]}"}}, 401), "rejects the API key"),
        (build_json_response({"error": {"message": f"No model for {API_KEY}"}}, 404), "No model for"),
        (build_json_response({"error": "Slow down"}, 429, **{"Retry-After": "600"}), "Slow down"),
    ],
)
def test_invalid_response_is_reported_without_key(server, response, expected_message):
    server.intercept = lambda texts: response
    with pytest.raises(CrawlmonError, match=expected_message) as error_info:
        create_client(server).embed_texts(["a", "b"])
    assert API_KEY[:12] not in str(error_info.value)
    assert len(server.requests) == 1


def test_redirect_is_not_followed(server):
    with WebSite() as other_server:
        server.intercept = lambda texts: build_redirect(f"{other_server.url}/v1/embeddings", 307)
        with pytest.raises(CrawlmonError, match="redirects"):
            create_client(server).embed_texts(["a"])
    assert other_server.requests == []


def test_unresponsive_endpoint_is_abandoned_at_deadline(server):
    server.intercept = lambda texts: lambda handler: server.closing.wait()
    with pytest.raises(TimeoutError):
        create_client(server, 0.1).embed_texts(["a"])
