import json

import pytest

from crawlmon.analysis.assessment import CrawlAssessor, assess_crawl
from crawlmon.model import Health, JobKind, PageFailure, SuspectReason
from crawlmon.services.verdicts import override_verdicts
from crawlmon.simulator import SimulatedSite
from crawlmon.store.events import EventReader
from crawlmon.store.pages import build_page_id
from tests.support.commands import run_command
from tests.support.crawls import add_pages, add_reconciled_crawl, build_document

HOST = "https://docs.example.com"
GOOD_PAGES = [build_document(page.url, page.markdown, page.title) for page in SimulatedSite(12)]
WALLS = [build_document(f"{HOST}/{name}", "# Sign in\n\nEmail\n\nPassword") for name in "abcdefghi"]
FAILURES = [PageFailure(f"{HOST}/failed/{index}") for index in range(9)]


def add_assessed_crawl(store, documents, job_id="job", **options):
    return assess_crawl(store, add_reconciled_crawl(store, job_id, documents, **options).id)


def list_reasons(store, crawl):
    return list(store.verdicts.get_suspect_reasons(crawl.id).values())


@pytest.mark.parametrize(
    ("documents", "options", "expected"),
    [
        (GOOD_PAGES, {"page_limit": 13}, Health.OK),
        ([*GOOD_PAGES, build_document(HOST, status=404)], {}, Health.OK),
        (GOOD_PAGES, {"page_limit": 12}, Health.WARNING),
        (GOOD_PAGES[:8], {"failures": FAILURES[:2]}, Health.WARNING),
        (GOOD_PAGES[:9] + WALLS, {}, Health.WARNING),
        (GOOD_PAGES[:8] + WALLS[:4], {"failures": FAILURES[:5]}, Health.BAD),
        (WALLS, {}, Health.BAD),
        ([build_document(HOST, status=404)], {}, Health.BAD),
        ([], {}, Health.BAD),
        ([build_document(HOST, None)], {"kind": JobKind.FILE_SET}, Health.OK),
        ([], {"kind": JobKind.EXTRACT}, Health.OK),
    ],
)
def test_health_follows_pages_failures_and_limit(store, documents, options, expected):
    assert add_assessed_crawl(store, documents, **options).health is expected


def test_health_is_null_while_running_and_until_assessed(store):
    assert assess_crawl(store, add_pages(store, "running", WALLS).id).health is None
    assert add_reconciled_crawl(store, "ended", WALLS).health is None


def test_page_is_empty_only_without_content_in_any_format(store):
    documents = [
        build_document(f"{HOST}/blank", " "),
        build_document(f"{HOST}/null", None) | {"json": None, "links": []},
        build_document(f"{HOST}/json", None) | {"json": {"price": 1}},
        build_document(f"{HOST}/forbidden", status=403),
    ]
    assert list_reasons(store, add_assessed_crawl(store, documents)) == ["empty", "empty", "error_status"]


def test_text_loss_is_measured_against_last_good_version(store):
    first_page = GOOD_PAGES[0]
    failed_render = build_document(first_page["metadata"]["sourceURL"], "Guides\n\nReference")
    assert not add_assessed_crawl(store, [failed_render], "first").suspect_count
    add_assessed_crawl(store, [first_page], "good")
    for job_id in ("failed", "failed again"):
        assert list_reasons(store, add_assessed_crawl(store, [failed_render], job_id)) == ["text_loss"]


def test_shrinkage_warns_until_baseline_is_three_crawls_old(store):
    add_assessed_crawl(store, GOOD_PAGES, "full", scope="site")
    assert add_assessed_crawl(store, GOOD_PAGES[:3], "other", scope="blog").health is Health.OK
    crawls = [add_assessed_crawl(store, GOOD_PAGES[:3], f"small {index}", scope="site") for index in range(4)]
    assert [crawl.health for crawl in crawls] == ["warning", "warning", "warning", "ok"]


def test_overrides_change_health_and_survive_reassessment(store):
    crawl = add_assessed_crawl(store, [WALLS[0], *GOOD_PAGES[:3]])
    wall_id, good_id = build_page_id(crawl.id, 0), build_page_id(crawl.id, 1)
    override_verdicts(store, crawl.id, [wall_id], False)
    assert store.crawls.require_by_id(crawl.id).health is Health.OK
    override_verdicts(store, crawl.id, [good_id], True)
    crawl = add_assessed_crawl(store, GOOD_PAGES[3:])
    assert store.verdicts.get_suspect_reasons(crawl.id) == {good_id: SuspectReason.USER}
    override_verdicts(store, crawl.id, [wall_id, good_id], None)
    assert list(store.verdicts.get_by_crawl(crawl.id)) == [wall_id]
    assert store.crawls.require_by_id(crawl.id).assessment.suspect_counts == {SuspectReason.SIGN_IN: 1}


def test_accepted_page_stays_accepted_in_later_crawls_until_it_changes(store):
    crawl = add_assessed_crawl(store, WALLS[:1])
    override_verdicts(store, crawl.id, [build_page_id(crawl.id, 0)], False)
    assert add_assessed_crawl(store, WALLS[:1], "same").health is Health.OK
    assert add_assessed_crawl(store, [WALLS[0] | {"markdown": "Loading..."}], "changed").health is Health.BAD


def test_verdict_is_withdrawn_when_later_pages_show_otherwise(store):
    copies = [build_document(f"{HOST}/{name}", "# Hello") for name in "abc"]
    assert assess_crawl(store, add_pages(store, "job", copies).id).suspect_count == 3
    crawl = add_assessed_crawl(store, GOOD_PAGES)
    assert (crawl.suspect_count, store.verdicts.get_by_crawl(crawl.id)) == (0, {})


def test_stale_assessor_does_not_overwrite_newer_verdicts(store):
    crawl = add_pages(store, "job", WALLS[:2])
    stale_assessor = CrawlAssessor(store, store.crawls.create_cache())
    stale_assessor.read_batch(crawl)
    stale_assessor.classify_pages(crawl)
    assessment = add_assessed_crawl(store, WALLS[2:]).assessment
    stale_assessor.save_verdicts(crawl)
    assert store.crawls.require_by_id(crawl.id).assessment == assessment


def test_verdicts_are_saved_across_several_transactions(store):
    documents = [build_document(f"{HOST}/{index}", status=500 if index % 2 else 404) for index in range(2500)]
    crawl = add_assessed_crawl(store, documents)
    assert (len(list_reasons(store, crawl)), crawl.assessment.not_found_count) == (1250, 1250)


def test_reconciled_event_follows_assessment(store):
    event_reader = EventReader(store.events)
    crawl = add_reconciled_crawl(store, "job", GOOD_PAGES)
    assert [event.state for event in event_reader.read_new_events()] == ["assessing"]
    assess_crawl(store, crawl.id)
    assert [event.state for event in event_reader.read_new_events()] == ["reconciled"]


def test_first_assessment_of_migrated_crawl_appends_no_event(store):
    crawl = add_reconciled_crawl(store, "job", GOOD_PAGES)
    store.db.execute("UPDATE crawls SET state = json_remove(state, '$.last_event_state')")
    event_reader = EventReader(store.events)
    assert assess_crawl(store, crawl.id).health is Health.OK
    assert event_reader.read_new_events() == []


@pytest.mark.parametrize("other_fields", [{"html": f"<p>{'Some text. ' * 200}</p>"}, {"links": [HOST]}])
def test_blank_markdown_beside_other_format_is_suspect_after_good_version(store, other_fields):
    blank_page = GOOD_PAGES[1] | {"markdown": ""} | other_fields
    assert list_reasons(store, add_assessed_crawl(store, [blank_page], "first")) == []
    add_assessed_crawl(store, GOOD_PAGES, "second")
    assert list_reasons(store, add_assessed_crawl(store, [blank_page], "third")) == ["text_loss"]


def test_import_reports_suspect_pages(store, tmp_path):
    (tmp_path / "crawl.json").write_text(json.dumps({"status": "completed", "data": WALLS}))
    assert "9 of 9 pages look like a sign-in form" in run_command(f"import {tmp_path}/crawl.json").stderr
