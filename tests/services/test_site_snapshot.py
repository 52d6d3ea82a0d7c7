"""The snapshot's rules, quarantine and exports, with crawls that are written directly to the store."""

import json
import time

import apsw
import pytest

from crawlmon.export import EXPORTERS
from crawlmon.model import CrawlmonError, Settings, Severity
from crawlmon.model.site import PageState, RunStatus
from crawlmon.pipeline.records import compute_stable_id
from crawlmon.services.context import create_context
from crawlmon.services.crawl_summary import summarize_stored_crawl
from crawlmon.services.crawls import delete_crawl
from crawlmon.services.site_snapshot import accept_run, discard_run, record_run
from crawlmon.services.sites import remove_site
from crawlmon.store import Store
from crawlmon.store.compaction import compact_store
from crawlmon.store.retention import delete_expired_crawls
from crawlmon.system.data_directory import DataDirectory
from tests.support.commands import run_command
from tests.support.crawls import add_reconciled_crawl
from tests.support.snapshots import ORIGIN, SiteFixture, build_moved_page, build_page, build_pages


@pytest.fixture
def site(store, tmp_path):
    return SiteFixture(store, tmp_path)


def test_snapshot_applies_rule_of_each_outcome(site):
    site.add_run(build_pages(10))
    outcomes = [
        build_page("/0", status=410),
        build_page("/1", "Loading..."),
        build_page("/4", "A new text about four."),
    ]
    run = site.add_run([*outcomes, *build_pages(11, start=5)], failed_paths=["/2"])

    rows = site.export_rows()
    assert (run.added_count, run.changed_count, run.removed_count, run.revision) == (1, 1, 1, 2)
    assert sorted(rows) == sorted(f"/{number}" for number in range(1, 11))
    assert [rows[path]["markdown"] for path in ("/1", "/2", "/3")] == [
        page["markdown"] for page in build_pages(4, 1)
    ]
    assert rows["/4"]["markdown"] == "A new text about four."
    assert {path: state for path, state in site.get_states().items() if state is not PageState.GOOD} == {
        "/1": PageState.STALE,
        "/2": PageState.STALE,
        "/3": PageState.NOT_SEEN,
    }


def test_stale_page_keeps_its_first_failure_time_until_it_recovers(site):
    site.add_run(build_pages(4))
    site.add_run(build_pages(3), failed_paths=["/3"])
    (first_entry,) = site.store.snapshots.list_entries(site.id, PageState.STALE)
    site.add_run([*build_pages(3), build_page("/3", status=500)])
    (second_entry,) = site.store.snapshots.list_entries(site.id, PageState.STALE)
    run = site.add_run(build_pages(4))

    assert second_entry.state_since == first_entry.state_since
    assert (site.get_site().stale_count, run.revision) == (0, 1)


def test_respelled_page_keeps_id_and_survives_404_of_other_spelling(site):
    site.add_run(build_pages(4))
    site.add_run([*build_pages(3), build_page("/3/")])
    site.add_run([*build_pages(3), build_page("/3", status=404)])

    row = site.export_rows()["/3"]
    assert (row["id"], row["final_url"]) == (compute_stable_id(f"{ORIGIN}/3"), f"{ORIGIN}/3/")


def test_page_that_moves_twice_keeps_one_entry(site):
    site.add_run(build_pages(3))
    site.add_run([*build_pages(2), build_moved_page("/2", "/second")])
    site.add_run([*build_pages(2), build_page("/second")])
    site.add_run([*build_pages(2), build_moved_page("/second", "/third")])
    assert site.get_states() == dict.fromkeys(["/0", "/1", "/2"], PageState.GOOD)


def test_redirect_to_other_page_removes_duplicate(site):
    site.add_run(build_pages(3))
    site.add_run([*build_pages(2), build_moved_page("/2", "/new"), build_page("/new")])
    assert sorted(site.get_states()) == ["/0", "/1", "/new"]


@pytest.mark.parametrize(
    ("request_fields", "expected_paths"),
    [
        ({"exclude_paths": ("^/blog",)}, ["/docs/a", "/docs/orphan"]),
        ({"include_paths": ("^/docs",)}, ["/docs/a", "/docs/orphan"]),
        ({"urls": (f"{ORIGIN}/docs",)}, ["/docs/a", "/docs/orphan"]),
        ({"urls": (f"{ORIGIN}/docs/a",), "is_batch": True}, ["/docs/a"]),
        ({"page_limit": 50}, ["/blog/a", "/docs/a", "/docs/orphan"]),
    ],
)
def test_edited_scope_removes_only_excluded_pages(site, request_fields, expected_paths):
    site.add_run([build_page(path) for path in ("/docs/a", "/docs/orphan", "/blog/a")])
    site.add_run([build_page("/docs/a")], **request_fields)
    assert sorted(site.get_states()) == expected_paths


@pytest.mark.parametrize(
    ("page_count", "removed_count", "expected_status"),
    [
        (20, 10, RunStatus.ACCEPTED),
        (20, 11, RunStatus.QUARANTINED),
        (48, 12, RunStatus.ACCEPTED),
        (48, 13, RunStatus.QUARANTINED),
    ],
)
def test_quarantine_requires_both_thresholds(site, page_count, removed_count, expected_status):
    site.add_run(build_pages(page_count))
    run = site.add_run(build_pages(removed_count, status=404) + build_pages(page_count, start=removed_count))
    assert run.status is expected_status
    assert len(site.export_rows()) == page_count - removed_count * (expected_status is RunStatus.ACCEPTED)


def test_truncating_run_is_quarantined_until_accepted(site):
    site.add_run([build_page(f"/{n}", f"Topic {n} has a long explanation. " * 9) for n in range(12)])
    run = site.add_run(build_pages(12))
    assert run.message == "It would cut most of the text of 12 of the snapshot's 12 pages."

    run = accept_run(site.store, site.id)
    assert (run.status, run.changed_count, site.get_site().quarantined_run_id) == (
        RunStatus.ACCEPTED,
        12,
        None,
    )


def test_summary_of_quarantined_run_is_a_warning_until_it_is_discarded(site):
    def summarize_run(run):
        return summarize_stored_crawl(site.store, site.store.crawls.require_by_id(run.crawl_id), 0)

    accepted_run = site.add_run(build_pages(30))
    run = site.add_run(build_pages(11, status=404) + build_pages(30, start=11))
    assert summarize_run(run).severity is Severity.WARNING
    assert summarize_run(run).text.endswith("This run is quarantined: accept or discard it.")
    assert summarize_run(accepted_run).severity is Severity.GOOD

    discard_run(site.store, site.id)
    assert summarize_run(run).severity is Severity.GOOD


def test_bad_run_message_names_removals(site):
    site.add_run(build_pages(3))
    assert site.add_run(build_pages(3, status=404)).message == (
        "Its health is bad: 0 usable pages, 0 suspect, 3 not found and 0 failed. "
        "It would remove 3 of the snapshot's 3 pages."
    )


def test_bad_run_is_discarded_or_superseded(site):
    site.add_run(build_pages(3))
    site.add_run(build_pages(3, status=503))
    discard_run(site.store, site.id)
    site.add_run(build_pages(3, status=503))
    site.add_run(build_pages(3))

    statuses = [run.status for run in site.store.sites.list_runs(site.id)]
    assert statuses == ["accepted", "superseded", "discarded", "accepted"]
    with pytest.raises(CrawlmonError, match="no quarantined run"):
        accept_run(site.store, site.id)


def test_snapshot_survives_retention_and_backup(site, store, tmp_path):
    site.add_run(build_pages(5))
    site.add_run(
        [build_page("/0", status=404), build_page("/1", "A zebra appears."), *build_pages(5, start=2)]
    )
    expected_rows = site.export_rows()
    store.key_values.update(Settings, retention_days=1)
    assert delete_expired_crawls(store, time.time() + 3 * 86400) == 2
    compact_store(store)

    assert site.export_rows() == expected_rows
    hits = json.loads(run_command("search zebra --site docs --json").stdout)
    assert [hit["url"] for hit in hits] == [f"{ORIGIN}/1"]
    (tmp_path / "restored").mkdir()
    assert run_command(f"backup {tmp_path / 'restored' / 'store.db'}").exit_code == 0
    with Store(DataDirectory(tmp_path / "restored")) as restored_store:
        assert restored_store.sites.list_all() == [site.get_site()]
        pages = restored_store.pages.list_range(site.get_site().snapshot_crawl_id, 0, 10)
        assert sorted(restored_store.pages.read_document(page).markdown for page in pages) == sorted(
            row["markdown"] for row in expected_rows.values()
        )


def test_old_version_is_readable_until_its_run_is_deleted(site, store):
    first_run = site.add_run([build_page("/0", "The first version.")])
    second_run = site.add_run([build_page("/0", "The second version.")])
    delete_crawl(store, store.crawls.require_by_id(first_run.crawl_id))
    compact_store(store, max_index_pages=0)
    (change,) = store.snapshots.list_changes(second_run.crawl_id)
    assert store.pages.read_document(change.old_page).markdown == "The first version."

    delete_crawl(store, store.crawls.require_by_id(second_run.crawl_id))
    compact_store(store, max_index_pages=0)
    assert store.blobs.read_intact([change.old_page.blob_id]) == {}


def test_next_run_repairs_damaged_snapshot_page(site, store):
    site.add_run(build_pages(2))
    snapshot_crawl_id = site.get_site().snapshot_crawl_id
    (page,) = store.pages.list_range(snapshot_crawl_id, 0, 1)
    store.db.execute("UPDATE loose_blobs SET data = x'00' WHERE id = ?", (page.blob_id,))
    assert site.export_delta() == ({"/1": "added"}, set())

    site.add_run(build_pages(2))
    assert site.export_delta() == ({"/0": "changed"}, set())
    assert store.crawls.require_by_id(snapshot_crawl_id).damaged_count == 0


def test_checkpoint_export_covers_several_runs(site):
    site.add_run(build_pages(4))
    assert site.export_delta() == (dict.fromkeys(["/0", "/1", "/2", "/3"], "added"), set())
    site.add_run([build_page("/0", status=404), build_page("/1", status=404), *build_pages(5, start=2)])
    site.add_run([build_page("/1"), build_page("/2", "An edited text about two."), *build_pages(5, start=3)])

    assert site.export_delta() == ({"/1": "added", "/2": "changed", "/4": "added"}, {"/0"})
    assert site.export_delta() == ({}, set())
    assert len(site.export_delta("--no-errors")[0]) == 4


def test_checkpoint_export_restores_duplicate_of_removed_page(site):
    text = "Both pages have this same long explanation of the topic. " * 9
    site.add_run([build_page("/a", text), build_page("/b", text), *build_pages(4)])
    assert site.export_delta("--no-duplicates")[1] == {"/b"}
    site.add_run([build_page("/a", status=404), build_page("/b", text), *build_pages(4)])

    changes, removed_paths = site.export_delta("--no-duplicates")
    assert ("/b" in changes, removed_paths) == (True, {"/a"})


@pytest.mark.parametrize("later_run_count", [0, 1, 2])
def test_checkpoint_of_lost_revision_exports_every_page(site, store, later_run_count):
    site.add_run(build_pages(3))
    backup_db = apsw.Connection(":memory:")
    with backup_db.backup("main", store.db, "main") as backup:
        backup.step()
    site.add_run([build_page("/0", "An edit that the backup lacks."), *build_pages(3, start=1)])
    site.export_delta()
    with store.db.backup("main", backup_db, "main") as backup:
        backup.step()
    for version in range(later_run_count):
        site.add_run([*build_pages(2), build_page("/2", f"The text of two at version {version}.")])

    assert sorted(site.export_delta()[0]) == ["/0", "/1", "/2"]
    assert site.export_delta() == ({}, set())


def test_checkpoint_rejects_foreign_file(site, tmp_path):
    site.export_delta()
    (tmp_path / "notes").write_text("Unrelated")
    run_command(f"site add other {ORIGIN}")
    for file_name, message in (
        ("notes", "not a checkpoint"),
        ("checkpoint", "another site"),
        ("o.csv", "outside"),
    ):
        result = run_command(f"site export other -o {tmp_path / 'o.csv'} --checkpoint {tmp_path / file_name}")
        assert (result.exit_code, message in result.stderr) == (1, True)
    assert (tmp_path / "notes").read_text() == "Unrelated"


@pytest.mark.parametrize(
    "format_name", [name for name in EXPORTERS if name not in ("failures", "screenshots")]
)
def test_snapshot_exports_in_every_page_format(site, tmp_path, format_name):
    site.add_run([page | {"html": "<p>Text</p>"} for page in build_pages(3)])
    for index, options in enumerate(("", f"--checkpoint {tmp_path / 'checkpoint'}")):
        result = run_command(
            f"site export docs -f {format_name} -o {tmp_path / f'out{index}'} --json {options}"
        )
        assert json.loads(result.stdout)["written"] == 3


def test_removing_site_keeps_runs_as_crawls(site, store):
    run = site.add_run(build_pages(2))
    snapshot_crawl_id = site.get_site().snapshot_crawl_id
    remove_site(create_context(store), site.id)

    assert [(crawl.id, crawl.site_id) for crawl in store.crawls.list_all()] == [(run.crawl_id, None)]
    assert (store.crawls.get_by_id(snapshot_crawl_id), store.snapshots.list_entries(site.id)) == (None, [])


def test_screenshot_follows_page_whose_id_is_reassigned(site, store):
    crawl = add_reconciled_crawl(store, "images", build_pages(3))
    pages = store.pages.list_range(crawl.id, 0, 3)
    store.screenshots.record_scan(crawl.id, 3, [(page.id, 0) for page in pages])
    for page in pages:
        store.screenshots.save_image(*store.screenshots.list_by_page(page.id), ".png", page.url.encode())
    record_run(store, site.id, crawl.id)
    site.add_run([build_page("/0", status=404), *build_pages(3, start=1)])
    delete_crawl(store, store.crawls.require_by_id(crawl.id))
    compact_store(store, max_index_pages=0)

    images = {
        entry.url: store.screenshots.read_image(*store.screenshots.list_by_page(entry.page_id))
        for entry in store.snapshots.list_entries(site.id)
    }
    assert images == {page.url: page.url.encode() for page in pages[1:]}


def test_failed_render_never_replaces_good_text_after_many_runs(site):
    text = "One more answer to a frequent question. " * 100
    site.add_run([build_page("/faq", text), *build_pages(3)])
    for _ in range(5):
        site.add_run([build_page("/faq", "Guides\n\nReference"), *build_pages(3)])
    assert (site.export_rows()["/faq"]["markdown"], site.get_states()["/faq"]) == (text, PageState.STALE)
