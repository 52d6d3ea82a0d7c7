import json

import pytest

from crawlmon.simulator import (
    FirecrawlSimulator,
    SimulatedPage,
    SimulatedSite,
    TazpalSimulator,
    WayfernSimulator,
)

SCHEMA = {"type": "object", "properties": {"name": {"type": "string"}, "price": {"type": "number"}}}


def build_site(*paths):
    return SimulatedSite(
        [SimulatedPage(f"https://a.example{path}", path, f"The text of {path}.") for path in paths]
    )


def start_job(app, provider, command_line):
    result = app.run_command(command_line)
    assert result.exit_code == 0, result.output
    return provider.jobs[result.stdout.strip()]


def test_firecrawl_options_are_sent_and_repeated_by_again(app):
    provider = app.add_source(FirecrawlSimulator(site=build_site("/", "/a", "/a/b")))
    job = start_job(
        app,
        provider,
        "start main a.example --option maxDiscoveryDepth=1 --option sitemap=skip --option prompt=2024 "
        "--option scrapeOptions.waitFor=2000 --option 'scrapeOptions={\"mobile\": true}' "
        "--option scrapeOptions.excludeTags=nav --option scrapeOptions.location.country=DE",
    )
    scrape_options = {
        "formats": ["markdown"],
        "maxAge": 0,
        "waitFor": 2000,
        "mobile": True,
        "excludeTags": ["nav"],
        "location": {"country": "DE"},
    }
    expected_body = {
        "url": "https://a.example",
        "limit": 100,
        "maxDiscoveryDepth": 1,
        "sitemap": "skip",
        "prompt": "2024",
        "scrapeOptions": scrape_options,
    }
    assert job.request_body == expected_body
    assert len(job.planned_pages) == 2
    assert start_job(app, provider, f"again {job.id}").request_body == expected_body

    changed_job = start_job(
        app, provider, f"again {job.id} --option sitemap=null --option scrapeOptions.maxAge=5"
    )
    del expected_body["sitemap"]
    assert changed_job.request_body == expected_body | {"scrapeOptions": scrape_options | {"maxAge": 5}}
    assert not app.store.crawls.resolve_reference(changed_job.id).requests_fresh_pages


def test_firecrawl_batch_has_scrape_options_at_top_level(app):
    provider = app.add_source(FirecrawlSimulator())
    options = "--option scrapeOptions.lockdown=true --option maxConcurrency=2"
    assert start_job(app, provider, f"start main a.example/1 a.example/2 {options}").request_body == {
        "urls": ["https://a.example/1", "https://a.example/2"],
        "formats": ["markdown"],
        "lockdown": True,
        "maxConcurrency": 2,
    }


@pytest.mark.parametrize(
    "option",
    [
        f"json.schema={json.dumps(SCHEMA)}",
        f"scrapeOptions.formats={json.dumps([{'type': 'json', 'schema': SCHEMA}])}",
    ],
    ids=["json.schema", "scrapeOptions.formats"],
)
def test_extraction_summary_and_screenshot_are_priced_and_exported(app, tmp_path, option):
    app.add_source(FirecrawlSimulator(site=build_site("/a"), plan_credits=40))
    result = app.run_command(
        f"start main a.example --limit 10 --format markdown,summary,screenshot --option '{option}' --wait"
    )
    assert (
        "Estimated cost: 50 credits if every page is fetched. Balance: 40, which is not enough."
        in result.stderr
    )
    job_id = result.stdout.strip()
    app.run_command(f"export {job_id} --output {tmp_path / 'pages.jsonl'}")
    row = json.loads((tmp_path / "pages.jsonl").read_text())
    assert json.loads(row["json"]) == {"name": "/a", "price": 19}
    assert row["summary"] == "A page about /a."
    app.run_command(f"export {job_id} --format screenshots --output {tmp_path / 'images'}")
    assert len(list((tmp_path / "images").rglob("*.png"))) == 1


def test_tazpal_options_are_merged_with_patterns(app):
    provider = app.add_source(TazpalSimulator(site=build_site("/a.html", "/a/b.html")))
    job = start_job(
        app, provider, "start main a.example --include '*.html' --option depth=1 --option options.parallel=2"
    )
    assert job.request_body["options"] == {"parallel": 2, "include_patterns": ["*.html"]}
    assert [page.url for page in job.planned_pages] == ["https://a.example/a.html"]


def test_unknown_option_passes_through_on_request_and_again(app):
    provider = app.add_source(WayfernSimulator())
    job = start_job(
        app, provider, "start main a.example --option scrapeOptions.a.b=1 --allow-unknown-options"
    )
    assert job.request_body["scrapeOptions"] == {"a": {"b": 1}}
    assert start_job(app, provider, f"again {job.id}").request_body == job.request_body


@pytest.mark.parametrize(
    ("create_simulator", "arguments", "expected_error"),
    [
        (FirecrawlSimulator, "--option waitFor=1", "Did you mean 'scrapeOptions.waitFor'?"),
        (FirecrawlSimulator, "--option depth=1", "Did you mean 'maxDiscoveryDepth'?"),
        (
            FirecrawlSimulator,
            "--option scrapeOptions.waitFor=5s",
            'an integer (at least 0, at most 60000), not "5s"',
        ),
        (FirecrawlSimulator, "--option sitemap=no", "one of include, only, skip"),
        (FirecrawlSimulator, "--option scrapeOptions=1", "scrapeOptions must be a JSON object"),
        (FirecrawlSimulator, "--option sitemap", "must have the form KEY=VALUE"),
        (FirecrawlSimulator, "--option limit=5 --allow-unknown-options", "Use --limit instead"),
        (FirecrawlSimulator, "--option webhook.url=x --allow-unknown-options", "crawlmon sets webhook"),
        (FirecrawlSimulator, "--option headers.Cookie=x --allow-unknown-options", "as plain text"),
        (
            FirecrawlSimulator,
            "--option scrapeOptions.waitFor=900 --option scrapeOptions.timeout=1000",
            "at most half",
        ),
        (FirecrawlSimulator, "--format json", "requires an extraction schema or prompt"),
        (FirecrawlSimulator, "--option 'scrapeOptions.formats=[{}]'", 'requires a "type"'),
        (FirecrawlSimulator, "b.example --option allowSubdomains=true", "not to a list of URLs"),
        (FirecrawlSimulator, "--include '/docs/('", "'/docs/(' is not a regular expression"),
        (FirecrawlSimulator, "--include '*.html'", r"Globs are not supported; use '.*\.html$'"),
        (FirecrawlSimulator, "--exclude '^/(?!docs)'", "look-around"),
        (FirecrawlSimulator, "--exclude '(?i)docs'", "not valid in JavaScript"),
        (FirecrawlSimulator, "--header Cookie", "Set CRAWLMON_HEADER_COOKIE"),
        (FirecrawlSimulator, "--header Host", "cannot be set"),
        (TazpalSimulator, "--include '/docs/('", "not a regular expression"),
        (TazpalSimulator, "--option mode=pattern", "url_pattern"),
        (TazpalSimulator, "--header Cookie", "Tazpal cannot send request headers"),
    ],
)
def test_invalid_request_is_rejected_before_sending(app, create_simulator, arguments, expected_error):
    provider = app.add_source(create_simulator())
    result = app.run_command(f"start main a.example {arguments}")
    assert result.exit_code == 1
    assert expected_error in result.stderr
    assert not provider.requests


def test_builtin_crawler_rejects_unknown_option_despite_passthrough(app):
    result = app.run_command("start builtin http://127.0.0.1:1 --option maxdepth=1 --allow-unknown-options")
    assert "Did you mean 'max_depth'?" in result.stderr
    assert not app.store.crawls.list_all()


def test_compare_reports_removal_after_longer_wait_but_not_after_lower_depth(app):
    provider = app.add_source(FirecrawlSimulator(site=build_site("/", "/a", "/b", "/a/b")))
    old_job = start_job(app, provider, "start main a.example --wait")
    provider.site = build_site("/", "/a", "/a/b")
    for option, expected_urls in (
        ("scrapeOptions.waitFor=5000", ["https://a.example/b"]),
        ("maxDiscoveryDepth=1", []),
    ):
        new_job = start_job(app, provider, f"again {old_job.id} --option {option} --wait")
        assert app.run_json_command(f"compare {old_job.id} {new_job.id}")["removed"] == expected_urls


def test_options_command_lists_types_defaults_and_pattern_syntax(app):
    app.add_source(TazpalSimulator())
    output = app.run_command("options main").stdout
    assert "options.parallel: an integer (at least 1, at most 50); default 5" in output
    assert "--include, --exclude: Globs" in output
    rows = {row["key"]: row for row in app.run_json_command("options builtin")}
    assert (rows["max_depth"]["type"], rows["max_depth"]["changes_scope"]) == ("integer", True)
    assert rows["timeout_seconds"]["schema"]["maximum"] == 600
    assert [key for key, row in rows.items() if row["secret"]] == ["headers"]
