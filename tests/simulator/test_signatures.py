"""Each `verify_*` function implements the verification rule in that provider's webhook documentation."""

import hashlib
import hmac
import json
import time

import pytest

from crawlmon.simulator import (
    FaultConfig,
    FirecrawlSimulator,
    SichtaSimulator,
    SilaSimulator,
    SimulatedPage,
    SimulatedSite,
    SimulatedWebhook,
    TazpalSimulator,
    WayfernSimulator,
    build_firecrawl_delivery,
    build_sichta_delivery,
    build_sila_delivery,
    build_tazpal_delivery,
    build_wayfern_delivery,
)
from crawlmon.simulator.providers.firecrawl.payloads import build_signed_event

PAGE = SimulatedPage("https://shop.example/tea", "茶壶", "# 茶壶 🫖")


def compute_digest(secret, message):
    return hmac.new(secret.encode(), message, hashlib.sha256).hexdigest()


def verify_firecrawl_signature(secret, headers, body):
    return headers["X-Firecrawl-Signature"] == "sha256=" + compute_digest(secret, body)


def create_timestamped_verifier(header_name):
    def verify_signature(secret, headers, body):
        parts = dict(part.split("=") for part in headers[header_name].split(","))
        is_recent = abs(time.time() - int(parts["t"])) <= 300
        return is_recent and parts["v1"] == compute_digest(secret, f"{parts['t']}.".encode() + body)

    return verify_signature


def verify_wayfern_signature(secret, headers, body):
    timestamp_ms = headers["X-Wayfern-Timestamp"]
    is_recent = abs(time.time() - int(timestamp_ms) / 1000) <= 300
    return is_recent and headers["X-Wayfern-Signature"] == "sha256=" + compute_digest(
        secret, f"{timestamp_ms}.".encode() + body
    )


def verify_tazpal_signature(secret, headers, body):
    payload = json.loads(body)
    body_signature = payload.pop("signature")
    canonical_json = json.dumps(payload, sort_keys=True, separators=(",", ":"))
    return (
        headers["X-BaaS-Signature"]
        == body_signature
        == "sha256=" + compute_digest(secret, canonical_json.encode())
    )


VERIFIERS = {
    FirecrawlSimulator: verify_firecrawl_signature,
    SilaSimulator: create_timestamped_verifier("Sila-Signature"),
    WayfernSimulator: verify_wayfern_signature,
    SichtaSimulator: create_timestamped_verifier("Sichta-Signature"),
    TazpalSimulator: verify_tazpal_signature,
}


@pytest.mark.parametrize("simulator_type", VERIFIERS)
@pytest.mark.parametrize("webhook_secret", [None, "another"])
def test_delivery_verifies_only_with_its_signing_secret(simulator_type, webhook_secret, recording_server):
    with simulator_type() as simulator:
        simulator.start_job(
            SimulatedSite([PAGE]), SimulatedWebhook(recording_server.url, secret=webhook_secret)
        ).wait()
    valid_secret = webhook_secret or simulator.signing_secret
    invalid_secret = simulator.signing_secret if webhook_secret else "another"
    assert {
        VERIFIERS[simulator_type](valid_secret, request.headers, request.body)
        for request in recording_server.requests
    } == {True}
    assert {
        VERIFIERS[simulator_type](invalid_secret, request.headers, request.body)
        for request in recording_server.requests
    } == {False}


@pytest.mark.parametrize(
    ("simulator_type", "build_delivery"),
    [
        (FirecrawlSimulator, lambda: build_firecrawl_delivery("key", "job", PAGE)),
        (SilaSimulator, lambda: build_sila_delivery("key", "job")),
        (WayfernSimulator, lambda: build_wayfern_delivery("key", "job", PAGE)),
        (
            SichtaSimulator,
            lambda: build_sichta_delivery("key", "example.com", 7, {"llms.txt": b"a"}, "link"),
        ),
        (TazpalSimulator, lambda: build_tazpal_delivery("key", None, {"z": {"b": "茶", "a": 1}})),
    ],
)
def test_built_delivery_verifies_without_server(simulator_type, build_delivery):
    assert VERIFIERS[simulator_type]("key", *build_delivery())


@pytest.mark.parametrize("simulator_type", [SilaSimulator, SichtaSimulator, WayfernSimulator])
def test_delivery_fails_verification_with_clock_skew(simulator_type, recording_server):
    with simulator_type(faults=FaultConfig(clock_skew_seconds=-420)) as simulator:
        simulator.start_job(SimulatedSite(1), recording_server.webhook).wait()
    assert {
        VERIFIERS[simulator_type](simulator.signing_secret, request.headers, request.body)
        for request in recording_server.requests
    } == {False}


def test_firecrawl_signature_matches_real_sender():
    job_id = "0199aaaa-0000-7000-8000-000000000001"
    webhook_id = "db76bdbf-1796-4ec4-b594-e6b0124cd6e1"
    headers, _ = build_signed_event("test-secret", "crawl.started", job_id, webhook_id, [], {})
    expected = "a13c6a1cc7a6c6818fae773bc1ee680a36878d7aeb4ac5ab39f912d17be972c9"
    assert headers["X-Firecrawl-Signature"] == f"sha256={expected}"
