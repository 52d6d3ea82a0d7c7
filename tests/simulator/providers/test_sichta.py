import hashlib
import io
import tarfile
import zipfile

import pytest

from crawlmon.simulator import FaultConfig, SichtaSimulator, SimulatedPage, SimulatedSite

SITE = SimulatedSite(
    [
        SimulatedPage("llms.txt", markdown="# 茶"),
        SimulatedPage("https://example.com/guides/a", markdown="Text"),
    ]
)
UNMODIFIED_FILES = {"llms.txt": "# 茶".encode()}
BOMB_BYTES = 5 * 2**20 + 7


def extract_bundle(bundle, bundle_format):
    if bundle_format == "zip":
        with zipfile.ZipFile(io.BytesIO(bundle)) as archive:
            return {name: archive.read(name) for name in archive.namelist()}
    with tarfile.open(fileobj=io.BytesIO(bundle)) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


@pytest.mark.parametrize("bundle_format", ["zip", "tar", "tar.gz"])
@pytest.mark.parametrize(
    ("fault", "expected_other_files"),
    [
        (None, {"guides/a.md": b"Text"}),
        ("wrong_hash", {"guides/a.md": b"Uext"}),
        ("missing_member", {}),
        ("extra_member", {"guides/a.md": b"Text", "unlisted.txt": b"This file is not in the signed list."}),
        ("bomb", {"guides/a.md": bytes(BOMB_BYTES)}),
    ],
)
def test_bundle_contains_manifest_files_with_fault_applied(
    bundle_format, fault, expected_other_files, start_simulator, recording_server
):
    sichta, api = start_simulator(
        SichtaSimulator(
            faults=FaultConfig(bundle_format=bundle_format, bundle_fault=fault, bomb_bytes=BOMB_BYTES)
        )
    )
    sichta.start_job(SITE, recording_server.webhook).wait()
    (event,) = recording_server.events
    expected_entry = {"path": "guides/a.md", "sha256": hashlib.sha256(b"Text").hexdigest(), "bytes": 4}
    bundle = api.get(event["downloadUrl"]).content
    assert event["artifactSet"]["files"][1] == expected_entry
    assert len(bundle) < 20_000
    assert extract_bundle(bundle, bundle_format) == UNMODIFIED_FILES | expected_other_files


def test_sequence_numbers_increment_per_hostname(start_simulator):
    sichta, _ = start_simulator(SichtaSimulator())
    docs_site = SimulatedSite(1)
    shop_site = SimulatedSite(1, kind="shop")
    jobs = [
        sichta.start_job(docs_site),
        sichta.start_job(docs_site, sequence_number=5),
        sichta.start_job(docs_site),
        sichta.start_job(shop_site),
    ]
    assert [job.id for job in jobs] == [
        *(f"docs.example.com-{number}" for number in (1, 5, 6)),
        "shop.example.com-1",
    ]


def test_download_url_requires_signature_and_expires_after_one_day(start_simulator):
    sichta, api = start_simulator(SichtaSimulator())
    recent_job = sichta.start_job(SITE, age_seconds=23 * 3600)
    expired_job = sichta.start_job(SITE, age_seconds=25 * 3600)
    recent_job.wait()
    expired_job.wait()
    download_urls = [recent_job.download_url, recent_job.download_url + "0", expired_job.download_url]
    assert [api.get(url).status_code for url in download_urls] == [200, 403, 403]
