import json

import pytest

from crawlmon.model import ProgressUpdate
from tests.support.commands import run_command
from tests.support.crawls import add_pages, build_document

URL = "https://e.test/page"
DAY_SECONDS = 86_400


@pytest.fixture(autouse=True)
def crawls(store):
    # In insertion order, which differs from the order of the start times.
    pages_by_day = {
        2: build_document(URL, "pear", "Fruit"),
        1: build_document(URL, "pear", "Fruit"),
        4: build_document(URL, "pear", "Fruit"),
        3: build_document(URL, "plum \x1b[2J", "Error", status=503),
    }
    return {
        day: add_pages(
            store,
            f"day{day}",
            [document, build_document(f"{URL}/other", f"text {day}")],
            updates=[ProgressUpdate(started_at=day * DAY_SECONDS)],
        )
        for day, document in pages_by_day.items()
    }


def get_job_ids_by_version():
    versions = json.loads(run_command(f"history {URL} --json").stdout)
    return [[crawl["job_id"] for crawl in version["crawls"]] for version in versions]


def test_history_groups_consecutive_equal_pages_by_start_time():
    assert get_job_ids_by_version() == [["day1", "day2"], ["day3"], ["day4"]]
    assert json.loads(run_command(f"history {URL} --json").stdout)[0] == {
        "version": 1,
        "first_seen_at": "1970-01-02T00:00:00+00:00",
        "last_seen_at": "1970-01-03T00:00:00+00:00",
        "title": "Fruit",
        "status_code": 200,
        "crawls": [{"source": "main", "job_id": "day1"}, {"source": "main", "job_id": "day2"}],
    }
    assert run_command(f"history {URL}").stdout.splitlines()[2].split()[-4:] == ["1", "503", "day3", "Error"]


def test_history_omits_deleted_crawl_before_purge(store, crawls):
    assert len(get_job_ids_by_version()) == 3
    with store.write() as transaction:
        transaction.delete_crawl(crawls[3])
    assert get_job_ids_by_version() == [["day1", "day2", "day4"]]


def test_history_prints_diff_of_status_title_and_text():
    assert run_command(f"history {URL} --diff 1 2").stdout.splitlines()[2:] == [
        "\\ The status changed from 200 to 503.",
        '\\ The title changed from "Fruit" to "Error".',
        "@@ -1,1 +1,1 @@",
        "-pear",
        "+plum  [2J",
    ]
    assert run_command(f"history {URL} --diff 1 3").stderr == "Versions 1 and 3 have the same lines.\n"


@pytest.mark.parametrize(
    ("command_line", "expected_message"),
    [
        (f"history {URL}/unknown", "No crawl has a page at"),
        ("history \udcff", "No crawl has a page at"),
        (f"history {URL} --diff 1 4", "There is no version 4: the page has 3 versions."),
        (f"history {URL} --diff 0 1", "0 is not in the range"),
        (f"history {URL} --diff 1 2 --json", "cannot be combined"),
        ("search pear --all-versions --crawl day1", "cannot be combined"),
    ],
    ids=["unknown_url", "surrogate", "unknown_version", "zero", "diff_and_json", "all_versions_and_crawl"],
)
def test_commands_reject_invalid_arguments(command_line, expected_message):
    result = run_command(command_line)
    assert result.exit_code != 0
    assert expected_message in result.stderr


def test_search_suggests_all_versions_when_only_older_text_matches():
    assert "--all-versions" in run_command("search plum").stderr
    hits = json.loads(run_command("search plum --all-versions --json").stdout)
    assert [hit["job_id"] for hit in hits] == ["day3"]
