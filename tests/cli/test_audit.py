import csv
import io
import json

import pytest

from crawlmon.model import JobStatus
from crawlmon.model.audit import Issue
from tests.support.commands import run_command
from tests.support.crawls import add_pages, add_reconciled_crawl, build_document
from tests.support.planted_audit import (
    audit_as_firecrawl,
    crawl_and_audit,
    list_issue_pairs,
    list_link_pairs,
)
from tests.support.planted_site import PlantedSite
from tests.support.web_site import WebSite

URL = "https://a.test/"


def build_page(name, *link_names):
    text = " ".join(f"Simulated sentence {index} about {name}." for index in range(20))
    links = " ".join(f"[To {link_name}]({URL}{link_name})" for link_name in link_names)
    return build_document(URL + name, f"{text} {links}", title=f"About {name}")


def add_crawl(store, job_id, *broken_names, **progress):
    documents = [build_page("a", "b", *broken_names), build_page("b", "a", *broken_names)]
    documents += [build_document(URL + name, "Not found", status=404) for name in broken_names]
    return add_reconciled_crawl(store, job_id, documents, start_url=URL, **progress)


def test_audit_finds_exactly_the_planted_faults(data_directory, tmp_path):
    names = ["index", *(f"page-{index}" for index in range(10))]
    menu = "".join(f'<a href="{name}.html#text">{name}</a> ' for name in names[1:])
    files = {
        f"{name}.html": (
            f'<title>{name}</title><nav>{menu}<a href="https://a.test/">Home</a></nav><p id="text">'
            + " ".join(f"Simulated sentence {index} about {name}." for index in range(20))
            + "</p>"
        ).encode()
        for name in names
    }
    with WebSite() as server, WebSite() as external_server:
        site = PlantedSite(server, external_server, files)
        planted_pairs = site.plant_content_faults(())
        job_id, findings = crawl_and_audit(data_directory, site)
    assert list_issue_pairs(findings) == planted_pairs
    broken_links, broken_anchors = site.list_broken_links()
    assert list_link_pairs(findings, "broken_link", site.origin) == broken_links
    assert list_link_pairs(findings, "broken_anchor", site.origin) == broken_anchors
    found_pairs, expected_pairs = audit_as_firecrawl(
        data_directory, site, job_id, "links", tmp_path / "a.json"
    )
    assert found_pairs == expected_pairs != set()
    found_pairs, _ = audit_as_firecrawl(data_directory, site, job_id, "markdown", tmp_path / "b.json")
    assert {url for url, _ in found_pairs} >= {f"{site.url}missing.html", f"{site.url}moved-to-nothing.html"}
    assert found_pairs <= expected_pairs


def test_audit_prints_referrers_and_changes(store):
    add_crawl(store, "first", "old", "fixed")
    add_crawl(store, "second", "old", "new")
    lines = run_command("audit second").stdout.splitlines()
    assert lines[:3] == [
        "Broken links: 2",
        f"  {URL}new  404 Not Found  [new]",
        f'      on {URL}a  "To new"',
    ]
    assert ["broken_link", "error", "2", "1", "1"] in [line.split() for line in lines]
    [fixed] = json.loads(run_command("audit second --fixed --json").stdout)
    assert (fixed["url"], fixed["state"]) == (f"{URL}fixed", "fixed")


def test_audit_prints_json_and_csv(store):
    add_crawl(store, "job", "gone")
    assert json.loads(run_command("audit job --json").stdout) == [
        {
            "issue": "broken_link",
            "severity": "error",
            "url": f"{URL}gone",
            "status_code": 404,
            "group": "404 Not Found",
            "detail": "404 Not Found",
            "final_url": None,
            "state": None,
            "referrers": [{"url": f"{URL}a", "text": "To gone"}, {"url": f"{URL}b", "text": "To gone"}],
        }
    ]
    assert json.loads(run_command("audit job --json --issue redirect").stdout) == []
    rows = csv.DictReader(io.StringIO(run_command("audit job --output -").stdout))
    assert [row["referrer_url"] for row in rows] == [f"{URL}a", f"{URL}b"]


def test_audit_overwrites_output_only_with_force(store, tmp_path):
    add_crawl(store, "job")
    path = tmp_path / "audit.JSON"
    path.write_text("Earlier")
    assert run_command(f"audit job --output {path.as_posix()}").exit_code == 1
    assert path.read_text() == "Earlier"
    assert run_command(f"audit job --output {path.as_posix()} --force").exit_code == 0
    assert json.loads(path.read_text()) == []


@pytest.mark.parametrize(
    ("options", "expected_exit_code"),
    [
        ("", 0),
        ("--fail-on broken_link", 3),
        ("--fail-on Broken-Links --fail-on redirect", 3),
        ("--fail-on 'redirect, BROKEN_LINK,'", 3),
        ("--fail-on warning", 3),
        ("--fail-on broken_link --issue redirect", 3),
        ("--fail-on redirect,missing_title", 0),
        ("--fail-on brokenlink", 2),
        ("--fail-on ''", 2),
        ("--no-external", 2),
        ("--json --output -", 2),
        ("--output audit.pdf", 1),
    ],
)
def test_audit_exit_code_follows_options(store, options, expected_exit_code):
    add_crawl(store, "job", "gone")
    assert run_command(f"audit job {options}").exit_code == expected_exit_code


def test_fail_on_ignores_fixed_findings(store):
    add_crawl(store, "first", "gone")
    add_crawl(store, "second")
    assert run_command("audit second --fail-on broken_link").exit_code == 0


@pytest.mark.parametrize(
    ("progress", "expected_cause"),
    [
        ({"status": JobStatus.RUNNING}, "still running"),
        ({"status": JobStatus.CANCELLED}, "was cancelled"),
        ({"status": JobStatus.FAILED}, "crawl failed"),
        ({"reported_page_count": 3}, "not reconciled"),
        ({"is_limit_reached": True}, "page limit"),
    ],
)
def test_fail_on_rejects_incomplete_crawl(store, progress, expected_cause):
    add_crawl(store, "job", **progress)
    result = run_command("audit job --fail-on broken_link")
    assert (result.exit_code, expected_cause in result.stderr) == (1, True)
    assert run_command("audit job --fail-on broken_link --allow-incomplete").exit_code == 0
    assert run_command("audit job").exit_code == 0


def test_fail_on_rejects_empty_crawl_even_if_incomplete_is_allowed(store):
    add_reconciled_crawl(store, "job", [])
    result = run_command("audit job --fail-on broken_link --allow-incomplete")
    assert (result.exit_code, "no usable page" in result.stderr) == (1, True)


def test_link_check_rejects_running_crawl(store):
    add_pages(store, "job", [build_page("a")])
    result = run_command("audit job --check-links")
    assert (result.exit_code, "still running" in result.stderr) == (1, True)


def test_documentation_lists_every_issue(pytestconfig):
    text = (pytestconfig.rootpath / "docs" / "audit.md").read_text(encoding="utf-8")
    assert [issue for issue in Issue if f"`{issue}`" not in text] == []
