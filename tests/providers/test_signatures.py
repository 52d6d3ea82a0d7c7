import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlmon.model import Delivery, Secrets
from crawlmon.providers import REMOTE_PROVIDERS
from crawlmon.providers.capabilities import SupportsWebhooks
from crawlmon.providers.signatures import SecretUnavailableError, VerificationError
from crawlmon.simulator import build_sila_delivery

SIGNATURE_VECTORS = json.loads(Path(__file__).with_name("signature-vectors.json").read_text(encoding="utf-8"))
NOW = 1_800_000_000
WEBHOOK_PROVIDERS = [
    name for name, provider in REMOTE_PROVIDERS.items() if isinstance(provider, SupportsWebhooks)
]


def build_delivery(headers, body, now=NOW):
    return Delivery.from_request(
        [(name.encode(), value.encode()) for name, value in headers.items()], body, now
    )


def is_authentic(provider, delivery, secrets):
    try:
        REMOTE_PROVIDERS[provider].verify_delivery(delivery, secrets)
    except VerificationError:
        return False
    return True


@pytest.mark.parametrize(
    "vector", SIGNATURE_VECTORS, ids=lambda vector: f"{vector['provider']}: {vector['case']}"
)
def test_verify_delivery_matches_signature_vector(vector):
    delivery = build_delivery(vector["headers"], vector["body"].encode(), vector["now"])
    assert is_authentic(vector["provider"], delivery, Secrets(**vector["secrets"])) == vector["authentic"]


@pytest.mark.parametrize("provider", WEBHOOK_PROVIDERS)
def test_signed_payload_verifies_only_with_same_secret(provider):
    delivery = build_delivery(
        *REMOTE_PROVIDERS[provider].sign_payload('{"event": "é", "n": [1]}'.encode(), "test", NOW)
    )
    results = [
        is_authentic(provider, delivery, Secrets(signing_secret=secret, hook_token=secret))
        for secret in ("test", "real")
    ]
    assert results == [True, False]


@pytest.mark.parametrize("provider", WEBHOOK_PROVIDERS)
def test_verify_delivery_raises_secret_unavailable_for_empty_secret(provider):
    with pytest.raises(SecretUnavailableError):
        REMOTE_PROVIDERS[provider].verify_delivery(
            build_delivery(*REMOTE_PROVIDERS[provider].sign_payload(b"{}", "", NOW)), Secrets()
        )


@pytest.mark.parametrize(
    ("skew_seconds", "secret", "expected_message"),
    [(420, "s", "clock is 7 min behind"), (-420, "s", "signed 7 min before"), (420, "x", "does not match")],
)
def test_clock_skew_is_reported_only_for_matching_signature(skew_seconds, secret, expected_message):
    with pytest.raises(VerificationError, match=expected_message):
        REMOTE_PROVIDERS["sila"].verify_delivery(
            build_delivery(*build_sila_delivery(secret, "job", now=NOW + skew_seconds)),
            Secrets(signing_secret="s"),
        )


HEADER_FRAGMENTS = st.sampled_from(
    ["t=", "v1=", "sha256=", ",", " ", "=", "1800000000", "9" * 400, "é", "²", "ab" * 32]
)


@given(
    st.sampled_from(WEBHOOK_PROVIDERS),
    st.lists(HEADER_FRAGMENTS).map("".join),
    st.binary(max_size=30),
    st.booleans(),
)
def test_verify_delivery_rejects_malformed_header(provider, value, body, use_token):
    header_names = ["X-Firecrawl-Signature", "Sila-Signature", "Sichta-Signature", "X-BaaS-Signature"]
    headers = dict.fromkeys(
        [*header_names, "X-Wayfern-Signature", "X-Wayfern-Timestamp", "X-Hook-Token"], value
    )
    secrets = Secrets(hook_token="token") if use_token else Secrets(signing_secret="secret")
    assert not is_authentic(provider, build_delivery(headers, body), secrets)


def test_delivery_stores_only_digest_of_token():
    delivery = build_delivery({"X-Hook-Token": "hunter2", "Authorization": "Bearer hunter2"}, b"{}")
    assert "hunter2" not in repr(delivery)
    assert is_authentic("firecrawl", delivery, Secrets(hook_token="hunter2"))
