"""The effect of permanent, temporary and unknown redirects on a snapshot."""

import pytest

from crawlmon.model.site import PageState, RunStatus
from crawlmon.services import site_snapshot
from tests.support.snapshots import SiteFixture, build_page, build_pages

# Applying these replaces the page, removes it as a duplicate, and removes it as not found.
_TARGETS = [("/other", 200), ("/0", 200), ("/missing", 404)]


@pytest.fixture
def site(store, tmp_path):
    site = SiteFixture(store, tmp_path)
    site.add_run(build_pages(6))
    return site


def add_redirect_run(site, final_path, status=200, hops=()):
    """Add a run in which /5 redirects to `final_path`. Each of `hops` is (path, status code)."""
    page = build_page("/5", final_path=final_path, status=status)
    if hops:
        page["metadata"]["redirects"] = [
            {"url": f"https://example.com{path}", "statusCode": status_code} for path, status_code in hops
        ]
    run = site.add_run([*build_pages(5), page])
    assert run.status is RunStatus.ACCEPTED
    return run


def count_changes(run):
    return run.changed_count + run.removed_count


def list_stale_reasons(site):
    return [entry.reason for entry in site.store.snapshots.list_entries(site.id, PageState.STALE)]


@pytest.mark.parametrize(("final_path", "status"), _TARGETS)
@pytest.mark.parametrize("hops", [[("/5", 302)], [("/5", 301), ("/moved", 307)]])
def test_temporary_redirect_keeps_old_version_until_it_ends(site, final_path, status, hops):
    for _ in range(2):
        add_redirect_run(site, final_path, status, hops)
    assert list_stale_reasons(site) == [
        f"The URL redirects temporarily (HTTP {hops[-1][1]}) to https://example.com{final_path}."
    ]
    assert site.export_rows()["/5"]["markdown"] == build_page("/5")["markdown"]

    assert site.add_run(build_pages(6)).revision == 1
    assert list_stale_reasons(site) == []


@pytest.mark.parametrize(("final_path", "status"), _TARGETS)
@pytest.mark.parametrize("hops", [[("/5", 301)], [("/5", 302), ("/5/", 308)]])
def test_permanent_redirect_applies_in_first_run(site, final_path, status, hops):
    assert count_changes(add_redirect_run(site, final_path, status, hops)) == 1
    assert list_stale_reasons(site) == []


@pytest.mark.parametrize(("final_path", "status"), _TARGETS)
@pytest.mark.parametrize("hops", [[], [("/5", 200)]], ids=["no_chain", "meta_refresh"])
def test_unknown_redirect_applies_in_second_run(site, final_path, status, hops):
    assert count_changes(add_redirect_run(site, final_path, status, hops)) == 0
    (reason,) = list_stale_reasons(site)
    assert f"{final_path}, possibly temporarily" in reason

    assert count_changes(add_redirect_run(site, final_path, status, hops)) == 1
    assert list_stale_reasons(site) == []


def test_unknown_redirect_requires_same_target_in_consecutive_runs(site):
    add_redirect_run(site, "/other")
    site.add_run(build_pages(6))
    add_redirect_run(site, "/other")
    assert add_redirect_run(site, "/another").revision == 1


def test_unknown_redirect_is_not_confirmed_by_resumed_run(site, monkeypatch):
    def raise_interrupt(*_):
        raise InterruptedError

    with monkeypatch.context() as patch:
        patch.setattr(site_snapshot.SnapshotWriter, "release_old_blobs", raise_interrupt)
        with pytest.raises(InterruptedError):
            add_redirect_run(site, "/missing", 404)
    site_snapshot.process_run(site.store, site.id)

    assert site.get_site().active_run_id is None
    assert site.get_states()["/5"] is PageState.STALE


@pytest.mark.parametrize("final_paths", [["/5/"], ["/5?session=1", "/5?session=2"]])
def test_respelling_redirect_updates_page(site, final_paths):
    for final_path in final_paths:
        assert add_redirect_run(site, final_path, hops=[("/5", 302)]).changed_count == 1


def test_existing_temporary_redirect_updates_page(store, tmp_path):
    site = SiteFixture(store, tmp_path)
    add_redirect_run(site, "/latest", hops=[("/5", 302)])
    add_redirect_run(site, "/latest", hops=[("/5", 302)])
    assert list_stale_reasons(site) == []
    assert add_redirect_run(site, "/moved", hops=[("/5", 302), ("/latest", 301)]).changed_count == 1
