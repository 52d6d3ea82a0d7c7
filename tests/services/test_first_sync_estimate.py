import re

import pytest

from crawlmon.model.action import EmbeddingSettings, Endpoint, VectorStoreKind, VectorTarget
from crawlmon.services import action_vector_sync
from tests.support.recorded_site import RecordedSite


def test_first_sync_estimate_extrapolates_from_sample_of_large_site(store, monkeypatch):
    texts = {
        f"page{number}": " ".join(f"word{number}x{index}" for index in range(20 + number * 37 % 100 * 10))
        for number in range(100)
    }
    with RecordedSite(store) as site:
        site.record_run(texts)
    embedding = EmbeddingSettings(Endpoint(site.url), "model")
    target = VectorTarget(store_kind=VectorStoreKind.QDRANT, collection="docs", embedding=embedding)
    exact_text = action_vector_sync.describe_first_sync(store, site.id, target)
    monkeypatch.setattr(action_vector_sync, "_MAX_SAMPLED_PAGES", 20)
    sampled_text = action_vector_sync.describe_first_sync(store, site.id, target)
    assert "sample" not in exact_text
    assert "from a sample of 20 pages" in sampled_text
    exact_counts, sampled_counts = (
        [int(count) for count in re.findall(r"(\d+) (?:chunks|tokens)", text.replace(",", ""))]
        for text in (exact_text, sampled_text)
    )
    assert len(exact_counts) == 2
    assert sampled_counts == pytest.approx(exact_counts, rel=0.05)
