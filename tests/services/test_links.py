import json

from crawlmon.services import links
from crawlmon.store.index import SearchScope
from tests.support.audits import ORIGIN, audit_documents
from tests.support.audits import build_linked_page as build_page
from tests.support.commands import run_command
from tests.support.crawls import add_reconciled_crawl, build_document
from tests.support.recorded_site import RecordedSite


def search_paths(index, text, scope=SearchScope.NEWEST_VERSIONS):
    index.index_pending_pages()
    links.update_crawl_links(index, links.list_stale_crawl_ids(index, text, scope))
    results = links.search_pages(index, text, scope, 20)
    assert results.match_count == len(results.hits)
    return [hit.page.url.removeprefix(ORIGIN) for hit in results.hits]


def test_outgoing_links_have_the_status_of_their_target(index):
    references = ["/a", "/a#absent", "#own", "/gone", "/old", "https://other.test/", "mailto:a@docs.test"]
    html = "".join(f'<a id="own" href="{reference}">Text</a>' for reference in references)
    pages = [build_page("/") | {"rawHtml": html}, build_page("/a") | {"rawHtml": "<p>"}]
    pages += [build_page("/gone", status=404), build_page("/old", final_path="/a")]
    page = index.store.pages.list_range(audit_documents(index, pages).crawl_id, 0, 1)[0]
    assert [
        (link.url.removeprefix(ORIGIN), link.status, link.detail, link.is_internal)
        for link in links.list_outgoing_links(index, page)
    ] == [
        ("/a", "ok", "", True),
        ("/a#absent", "broken", "The page has no element with this id or name.", True),
        ("/#own", "ok", "", True),
        ("/gone", "broken", "404 Not Found", True),
        ("/old", "ok", f"Redirects to {ORIGIN}/a", True),
        ("https://other.test/", "not_checked", "Not in the crawl", False),
    ]


def test_url_search_finds_links_in_any_spelling_before_mentions(index):
    pages = [build_document(f"{ORIGIN}/mention", f"Run `curl {ORIGIN}/café`."), build_page("/café")]
    pages += [build_page("/1", "caf%C3%A9/"), build_page("/2", "/café#menu"), build_page("/3", "/old")]
    pages += [build_page("/old", final_path="/café"), build_page("/4", "/cafe")]
    add_reconciled_crawl(index.store, "job", pages)
    assert search_paths(index, f"{ORIGIN}/café") == ["/1", "/2", "/3", "/mention"]
    assert search_paths(index, f"{ORIGIN}/café#menu") == ["/2"]


def test_url_search_reads_only_the_latest_crawl_unless_one_is_selected(index):
    url = "https://other.test/page"
    old_crawl = add_reconciled_crawl(index.store, "old", [build_document(f"{ORIGIN}/a", f"[A]({url})")])
    add_reconciled_crawl(index.store, "new", [build_document(f"{ORIGIN}/b", f"[B]({url})")])
    assert search_paths(index, url) == ["/b"]
    assert search_paths(index, url, old_crawl.id) == ["/a"]


def test_search_command_lists_the_pages_that_link_to_a_url(store):
    add_reconciled_crawl(store, "job", [build_page("/a", "/gone"), build_page("/b")])
    hits = json.loads(run_command(f"search {ORIGIN}/gone --json").stdout)
    assert [(hit["url"], hit["snippet"]) for hit in hits] == [
        (f"{ORIGIN}/a", "Links to this URL as “to /gone”")
    ]


def test_search_command_lists_the_pages_of_a_snapshot_that_link_to_a_url(store):
    with RecordedSite(store) as site:
        for referrer_name in ("a", "b"):
            site.record_run({"a": "Text of a.", "b": "Text of b."} | {referrer_name: "See [that](/gone)."})
            hits = json.loads(run_command(f"search {site.url}/gone --site docs --json").stdout)
            assert [hit["url"] for hit in hits] == [f"{site.url}/{referrer_name}"]
