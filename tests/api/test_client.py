import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from crawlmon import Client, CrawlmonError
from crawlmon.system.site_lock import acquire_site_lock
from tests.support.commands import run_command
from tests.support.corruption import corrupt_row
from tests.support.crawls import add_reconciled_crawl, build_document
from tests.support.file_search import list_files_containing
from tests.support.web_site import WebSite, build_page

_TEXTS = {f"/{name}": f"All about {name}." for name in ("otters", "walruses", "seals", "orcas", "krill")}


def test_import_loads_api_lazily_and_without_qt():
    source = (
        "import sys, crawlmon; assert 'crawlmon.api' not in sys.modules;"
        "crawlmon.Client().list_sites(); assert not {'PySide6', 'mcp', 'click'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", source], check=True)


def test_wait_for_crawl_resumes_after_timeout_under_running_event_loop(client):
    async def crawl_batch(url):
        crawl = client.start_crawl([url], label="Batch")
        with pytest.raises(TimeoutError, match="not cancelled"):
            client.wait_for_crawl(crawl.id, timeout_seconds=0)
        return client.wait_for_crawl(crawl.id)

    with WebSite() as server:
        server.routes["/"] = build_page("/not-followed")
        crawl = asyncio.run(crawl_batch(server.url))
    assert (crawl.name, crawl.status, crawl.reconciled, crawl.page_count) == ("Batch", "completed", True, 1)
    assert client.list_crawls() == [crawl]


def test_page_delta_updates_copy_to_snapshot(client, site, tmp_path):
    site.record_run(_TEXTS)
    with client.open_page_delta("docs", tmp_path / "checkpoint") as delta:
        # This would block if the open delta held the site's lock.
        site.record_run(_TEXTS | {"/otters": "Otters hold hands.", "/krill": 404, "/eels": "About eels."})
        copy = {page.id: page for page in delta.upserts}
    assert sorted(page.markdown for page in copy.values()) == sorted(_TEXTS.values())

    with client.open_page_delta("docs", tmp_path / "checkpoint") as delta:
        upserts = {page.id: page for page in delta.upserts}
    assert sorted(page.markdown for page in upserts.values()) == ["About eels.", "Otters hold hands."]
    assert [client.get_page(page.url, site="docs") for page in upserts.values()] == list(upserts.values())
    assert [copy.pop(page_id).url for page_id in delta.deleted_ids] == [f"{site.url}/krill"]
    assert copy | upserts == {page.id: page for page in client.iter_pages(site="docs")}
    assert [site.revision for site in client.list_sites()] == [delta.revision] == [2]
    changes = [(change.kind, change.title) for change in client.iter_changes("docs", since_revision=1)]
    assert changes == [
        ("added", "Title of /eels"),
        ("removed", "Title of /krill"),
        ("changed", "Title of /otters"),
    ]


@pytest.mark.parametrize("kind", ["page", "chunk"])
def test_delta_repairs_copy_after_failed_delta_and_later_run(client, site, tmp_path, kind):
    copy = {}

    def update_copy(divisor=1):
        with getattr(client, f"open_{kind}_delta")("docs", tmp_path / "checkpoint") as delta:
            for deleted_id in delta.deleted_ids:
                copy.pop(deleted_id, None)
            upserts = {record.id: record for record in delta.upserts}
            copy.update(upserts)
            return len(upserts) / divisor

    site.record_run(_TEXTS)
    update_copy()
    site.record_run(_TEXTS | {"/otters": "A temporary text.", "/krill": 404, "/eels": "A temporary page."})
    with pytest.raises(ZeroDivisionError):
        update_copy(divisor=0)
    site.record_run(_TEXTS | {"/eels": 404})
    assert [update_copy(), update_copy()] == [2, 0]
    assert copy == {record.id: record for record in getattr(client, f"iter_{kind}s")(site="docs")}


def test_chunk_delta_is_repeated_after_partial_iteration(client, site, tmp_path):
    site.record_run(_TEXTS)
    path = tmp_path / "checkpoint"
    with pytest.raises(CrawlmonError, match="not iterated"), client.open_chunk_delta("docs", path) as delta:
        next(delta.upserts)
    with client.open_chunk_delta("docs", path) as delta:
        assert len(list(delta.upserts)) == len(_TEXTS)


def test_iter_pages_filters_by_prefix_and_releases_site_lock(client, store, site):
    site.record_run(_TEXTS)
    pages = client.iter_pages(site="docs", path_prefix="/seals")
    assert next(pages).markdown == "All about seals."
    with acquire_site_lock(store.data_directory, store.sites.get_by_name("docs").id, timeout_seconds=0):
        assert list(pages) == []


def test_pages_of_unassessed_crawl_have_suspect_reason(client, store, site):
    wall = build_document(f"{site.url}/wall", "Checking your browser before accessing.", "Just a moment...")
    add_reconciled_crawl(store, "job", [build_document(site.url), wall])
    pages = list(client.iter_pages(crawl="job"))
    assert [bool(page.suspect_reason) for page in pages] == [False, True]
    assert client.get_page(pages[1].url, crawl="job") == pages[1]
    assert [chunk.page_id for chunk in client.iter_chunks(crawl="job")] == [pages[0].id]


@pytest.mark.parametrize("method", [Client.iter_pages, Client.iter_chunks])
def test_iteration_raises_error_for_damaged_page(client, store, site, method):
    add_reconciled_crawl(store, "job", [build_document(site.url)])
    corrupt_row(store, "loose_blobs")
    with pytest.raises(CrawlmonError, match="damaged"):
        list(method(client, crawl="job"))


@pytest.mark.parametrize("scope", [{}, {"site": "docs"}, {"crawl": "run-1"}])
def test_search_hit_identifies_its_page(client, scope, site):
    site.record_run(_TEXTS)
    (hit,) = client.search_pages("walruses", **scope)
    assert client.get_page(hit.url, site=hit.site, crawl=hit.crawl_id).markdown == "All about walruses."


def test_export_pages_requires_overwrite_for_existing_file(client, tmp_path, site):
    site.record_run(_TEXTS)
    path = tmp_path / "pages.jsonl"
    result = client.export_pages(path, site="docs")
    assert (result.path, result.written_count, result.has_warnings) == (path, 5, False)
    with pytest.raises(CrawlmonError, match="exists"):
        client.export_pages(path, site="docs")
    client.export_pages(path, site="docs", path_prefix="/seals", overwrite=True)
    assert len(path.read_text().splitlines()) == 1


def test_client_uses_given_data_directory(store, tmp_path):
    add_reconciled_crawl(store, "job", [])
    assert Client(tmp_path / "other").list_crawls() == []
    assert len(Client(store.data_directory.path).list_crawls()) == 1


@pytest.mark.parametrize(
    ("call_method", "expected_message"),
    [
        (lambda client, url: list(client.iter_pages()), "exactly one of site and crawl"),
        (lambda client, url: client.get_page("/", site="a", crawl="b"), "exactly one of site and crawl"),
        (lambda client, url: list(client.iter_chunks(site="docs", chunk_size=1)), "chunk size must be"),
        (lambda client, url: client.run_site("absent"), "absent"),
        (lambda client, url: client.wait_for_crawl("absent"), "no crawl with the job id 'absent'"),
        (lambda client, url: client.search_pages("text", limit=0), "limit must be between"),
        (lambda client, url: list(client.iter_changes("docs", since_revision=-1)), "since_revision must be"),
        (lambda client, url: client.start_crawl(url, options={"absent": 1}), "absent"),
        (lambda client, url: client.start_crawl([url] * 2, page_limit=1), "page_limit is 1"),
        (lambda client, url: client.add_site("docs", url), "already exists"),
        (lambda client, url: client.add_site("new", url, schedule="often"), "often"),
        (lambda client, url: Client(""), "data_directory must not be empty"),
    ],
)
def test_invalid_argument_raises_error_that_names_it(client, call_method, expected_message, site):
    with pytest.raises(CrawlmonError, match=expected_message):
        call_method(client, site.url)


@pytest.mark.parametrize(
    ("call_method", "expected_message"),
    [
        (lambda client, url: client.start_crawl(url, page_limit=2.5), "got `float` - at `page_limit`"),
        (lambda client, url: client.start_crawl(None), "url must be Iterable"),
        (lambda client, url: client.start_crawl([url, 1]), r"at `urls\[1\]`"),
        (
            lambda client, url: client.start_crawl(url, headers="Cookie: a"),
            "headers must be Mapping, not str",
        ),
        (lambda client, url: client.start_crawl(url, headers={"A": None}), "value of headers must be str"),
        (lambda client, url: client.add_site("new", url, keep_run_count=1.5), "keep_run_count"),
        (lambda client, url: client.run_site(client.list_sites()[0]), r"Site.name\) must be str, not Site"),
        (lambda client, url: list(client.iter_pages(site="docs", path_prefix=["/a"])), "path_prefix"),
        (lambda client, url: list(client.iter_chunks(site="docs", chunk_size=500.0)), "chunk_size"),
    ],
)
def test_argument_of_wrong_type_raises_type_error_and_stores_nothing(
    client, call_method, expected_message, site
):
    with pytest.raises(TypeError, match=expected_message):
        call_method(client, site.url)
    assert (client.list_crawls(), len(client.list_sites())) == ([], 1)


def test_batch_has_no_default_page_limit(client, store, site):
    crawl = client.start_crawl(f"{site.url}/{index}" for index in range(150))
    assert store.crawls.get_request(store.crawls.resolve_reference(crawl.id).id).max_page_count == 150


def test_get_page_accepts_equivalent_url_but_not_removed_page(client, site):
    site.record_run(_TEXTS)
    site.record_run(_TEXTS | {"/krill": 404})
    page = client.get_page(f"{site.url}/seals", site="docs")
    assert client.get_page(f"{site.url}/seals/?utm_source=x#diet", site="docs") == page
    for url in (f"{site.url}/krill", f"{site.url}/krill#diet", f"{site.url}/seals?page=2"):
        with pytest.raises(CrawlmonError, match="The docs snapshot has no page"):
            client.get_page(url, site="docs")


def test_get_page_diff_selects_change_by_revision(client, site):
    for text in ("Version one.", "Version two.", 404):
        site.record_run(_TEXTS | {"/eels": text})
    url = f"{site.url}/eels"
    diffs = [client.get_page_diff(url, site="docs", revision=revision) for revision in (1, 2, 3, None)]
    assert [diff.splitlines()[1:] for diff in diffs] == [
        ["+Version one."],
        ["-Version one.", "+Version two."],
        ["-Version two."],
        ["-Version two."],
    ]
    with pytest.raises(CrawlmonError, match="at revision 2"):
        client.get_page_diff(f"{site.url}/seals", site="docs", revision=2)


@pytest.mark.parametrize(
    ("method", "expected_status", "expected_page_count"),
    [(Client.accept_run, "accepted", 5), (Client.discard_run, "discarded", 17)],
)
def test_quarantined_run_can_be_resolved(client, site, method, expected_status, expected_page_count):
    texts = {f"/{index}": f"Page number {index}." for index in range(12)}
    site.record_run(_TEXTS | texts)
    site.record_run(_TEXTS | dict.fromkeys(texts, 404))
    assert client.list_sites()[0].is_quarantined
    assert method(client, "docs").status == expected_status
    (result,) = client.list_sites()
    assert (result.is_quarantined, result.page_count) == (False, expected_page_count)
    with pytest.raises(CrawlmonError, match="no quarantined run"):
        method(client, "docs")


def test_cancel_crawl_ends_run_of_site(client, store, site):
    with pytest.raises(TimeoutError):
        client.run_site("docs", timeout_seconds=0)
    assert client.cancel_crawl("docs").status == "cancelled"
    assert store.sites.list_active_runs() == []


def test_concurrent_run_site_calls_share_one_run_that_sends_headers_without_keyring(store, caplog):
    with WebSite() as server, ThreadPoolExecutor() as executor:
        server.routes["/"] = build_page()
        Client().add_site("private", server.url, headers={"Authorization": "Bearer test-token"})
        runs = list(executor.map(lambda _: Client().run_site("private"), range(3)))
    assert runs == [runs[0]] * 3
    assert (runs[0].status, runs[0].added_count) == ("accepted", 1)
    page_requests = [request for request in server.requests if request.path == "/"]
    assert [request.headers["Authorization"] for request in page_requests] == ["Bearer test-token"]
    assert "needs CRAWLMON_HEADER_AUTHORIZATION" in caplog.text
    assert list_files_containing(store.data_directory.path, "test-token") == []


def test_run_site_retries_blocked_download(client, store, monkeypatch):
    with WebSite() as server:
        server.routes["/"] = build_page()
        monkeypatch.setenv("CRAWLMON_HEADER_COOKIE", "session=1")
        run_command(f"site add private {server.url} --header Cookie")
        run_command("site run private")
        monkeypatch.delenv("CRAWLMON_HEADER_COOKIE")
        run = client.run_site("private")
        assert (run.status, "Set CRAWLMON_HEADER_COOKIE" in run.message) == ("crawling", True)
        assert not client.wait_for_crawl(run.crawl_id).reconciled
        monkeypatch.setenv("CRAWLMON_HEADER_COOKIE", "session=1")
        assert client.run_site("private").status == "accepted"


def test_read_only_client_does_not_modify_store(store, site):
    add_reconciled_crawl(store, "job", [build_document(site.url, "About otters.")])
    data_version = store.get_data_version()
    client = Client(read_only=True)
    assert [crawl.health for crawl in client.list_crawls()] == [None]
    (hit,) = client.search_pages("otters")
    assert [client.get_page(hit.url, crawl="job")] == list(client.iter_pages(crawl="job"))
    assert [chunk.text for chunk in client.iter_chunks(crawl="job")] == ["About otters."]
    with pytest.raises(CrawlmonError, match="read_only=True"):
        client.start_crawl(site.url)
    assert store.get_data_version() == data_version


def test_read_only_client_neither_creates_nor_upgrades_store(store, tmp_path):
    with pytest.raises(CrawlmonError, match="There is no store"):
        Client(tmp_path / "absent", read_only=True).list_sites()
    assert not (tmp_path / "absent").exists()
    store.db.pragma("user_version", 1)
    with pytest.raises(CrawlmonError, match="must be upgraded first"):
        Client(read_only=True).list_sites()


@pytest.mark.parametrize("read_only", [False, True])
def test_damaged_store_raises_crawlmon_error(tmp_path, read_only):
    (tmp_path / "store.db").write_bytes(b"Not a database." * 100)
    with pytest.raises(CrawlmonError, match="The store is damaged"):
        Client(tmp_path, read_only=read_only).list_crawls()
