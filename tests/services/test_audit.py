import json

import pytest

from crawlmon.model import FailureKind, PageFailure, PageUpdate
from crawlmon.model.audit import FindingQuery, Issue, LinkCheck, LinkStatus
from crawlmon.services.audit import get_cached_audit, run_audit
from crawlmon.services.verdicts import override_verdicts
from crawlmon.store.compaction import compact_store
from crawlmon.store.errors import CrawlDeletedError
from crawlmon.store.index import PageQuery
from crawlmon.store.pages import build_page_id
from tests.support import web_site
from tests.support.audits import LINKED_TWICE, ORIGIN, audit_documents, build_text, list_issue_paths
from tests.support.audits import build_linked_page as build_page
from tests.support.crawler import CrawlerHarness
from tests.support.crawls import add_pages, add_reconciled_crawl, build_document, delete_crawl


def build_html(name, *links, title=None, description=None, head="", body="", text=None):
    title = name if title is None else title
    description = f"About {name}" if description is None else description
    anchors = "".join(f'<a href="{link}">to {link}</a>' for link in links)
    return web_site.SiteResponse(
        f'<title>{title}</title><meta name="description" content="{description}">{head}'
        f"<nav>{anchors}</nav><main><p>{text or build_text(name)}</p>{body}</main>",
        content_type="text/html; charset=utf-8",
    )


def test_audit_finds_exactly_the_planted_faults_of_a_crawled_site(index, tmp_path):
    good_links = [
        *("guide/", "guide/index.html", "guide/#intro", "guide/#old-name", "guide/#caf%C3%A9", "guide/#top"),
        *("guide/#:~:text=word", "guide/#intro:~:text=word", "guide/#/route", "guide/#", "caf%c3%a9", "café"),
        *("based/page", "notes.txt", "notes.txt#line", "mailto:a@docs.test", "copy", "hidden", "moved#intro"),
        "https://elsewhere.test/",
    ]
    faulty_links = [
        *("gone", "moved-to-gone", "loop", "forbidden", "guide/#absent", "moved#absent", "#own", "chain"),
        *("untitled", "title-1", "title-2", "text-1", "text-2", "thin", "unlisted", "a.zip"),
    ]
    guide = build_html("guide", body='<h2 id="intro">I</h2><a name="old-name"></a><b id="café"></b>')
    with web_site.WebSite() as site:
        listed_pages = {
            "/": build_html("home", *good_links, *faulty_links, body="<pre>[code](in-code)</pre>"),
            "/guide/index.html": guide,
            "/caf%C3%A9": build_html("cafe"),
            "/based/page": build_html("based", "guide/", head='<base href="/">'),
            "/untitled": build_html("untitled", title="", description=""),
            "/title-1": build_html("one", title="Same", description="Same"),
            "/title-2": build_html("two", title="Same", description="Same"),
            "/text-1": build_html("text-1", text=build_text("shared")),
            "/text-2": build_html("text-2", text=build_text("shared")),
            "/thin": build_html("thin", text="A short page."),
            "/orphan": build_html("orphan", "orphan", "#absent"),
            "/noindex": build_html("noindex", head='<meta name="robots" content="noindex">'),
        }
        site.routes = listed_pages | {
            "/sitemap.xml": web_site.build_sitemap(
                *(site.url + path for path in [*listed_pages, "/deleted"])
            ),
            "/guide/": guide,
            "/notes.txt": web_site.build_text(f"{build_text('notes')} [a](in-text)"),
            "/copy": build_html("cafe", head='<link rel="canonical" href="/café">'),
            "/hidden": build_html("hidden", head='<meta name="robots" content="noindex">'),
            "/unlisted": build_html("unlisted", "gone"),
            "/moved": web_site.build_redirect("/guide/"),
            "/chain": web_site.build_redirect("/moved"),
            "/moved-to-gone": web_site.build_redirect("/gone"),
            "/loop": web_site.build_redirect("/loop"),
            "/forbidden": web_site.SiteResponse("<h1>Forbidden</h1>", status=403),
        }
        result = CrawlerHarness(tmp_path).run_crawl(f"{site.url}/")
    documents = [page | {"metadata": {"title": ""} | page["metadata"]} for page in result.pages.values()]
    crawl = add_reconciled_crawl(index.store, "job", documents, failures=result.failures.values())
    summary = run_audit(index, crawl.id)

    assert list_issue_paths(index, summary, origin=site.url) == {
        "broken_link": ["/gone", "/loop", "/moved-to-gone"],
        "suspect_page": ["/forbidden"],
        "error_page": ["/deleted", "/forbidden"],
        "broken_anchor": ["/#own", "/guide/#absent", "/moved#absent", "/orphan#absent"],
        "redirect_chain": ["/chain"],
        "missing_title": ["/untitled"],
        "duplicate_title": ["/title-1", "/title-2"],
        "duplicate_content": ["/text-1", "/text-2"],
        "invalid_sitemap_entry": ["/deleted", "/noindex"],
        "redirect": ["/moved"],
        "missing_description": ["/untitled"],
        "duplicate_description": ["/title-1", "/title-2"],
        "thin_content": ["/thin"],
        "not_in_sitemap": ["/unlisted"],
        "orphan_page": ["/orphan"],
        "not_crawled": ["/a.zip"],
        "unchecked_external_link": ["https://elsewhere.test/"],
    }
    first_finding = index.audits.list_findings(crawl.id, FindingQuery(), limit=1)[0]
    referrers = index.audits.list_referrers(crawl.id, first_finding)
    assert [(referrer.url, referrer.text) for referrer in referrers] == [
        (f"{site.url}/", "to gone"),
        (f"{site.url}/unlisted", "to gone"),
    ]
    assert index.audits.list_unchecked_urls(crawl.id, internal=False) == ["https://elsewhere.test/"]


def audit_site(index, tmp_path, routes):
    """Crawl a site whose sitemap lists `/`, and return the paths of each issue."""
    with web_site.WebSite() as site:
        site.routes = routes | {"/sitemap.xml": web_site.build_sitemap(f"{site.url}/")}
        result = CrawlerHarness(tmp_path).run_crawl(f"{site.url}/")
    summary = audit_documents(index, list(result.pages.values()), failures=result.failures.values())
    return list_issue_paths(index, summary, origin=site.url)


def test_fragment_of_a_redirect_replaces_that_of_the_link(index, tmp_path):
    routes = {
        "/": build_html("home", "faq", "to-crawled#x", "to-uncrawled#x", "refresh#x", "chain#x", "plain#x"),
        "/faq": build_html("faq", body="<p id=answer>"),
        "/other": build_html("other", body="<p id=answer>"),
        "/to-crawled": web_site.build_redirect("/faq#answer"),
        "/to-uncrawled": web_site.build_redirect("/other#answer"),
        "/refresh": web_site.SiteResponse('<meta http-equiv=refresh content="0; url=/faq#answer">'),
        "/chain": web_site.build_redirect("/plain#answer"),
        "/plain": web_site.build_redirect("/faq"),
    }
    paths = audit_site(index, tmp_path, routes)
    assert paths["broken_anchor"] == ["/plain#x"]
    assert paths["redirect"] == ["/plain", "/refresh", "/to-crawled", "/to-uncrawled"]
    assert "not_crawled" not in paths


def test_noindex_page_is_no_duplicate_and_needs_no_sitemap_entry(index, tmp_path):
    routes = {
        "/": build_html("home", "by-element", "by-header"),
        "/by-element": build_html("element", title="home", head='<meta name="robots" content="noindex">'),
        "/by-header": build_html("header", title="home"),
    }
    routes["/by-header"].headers = {"X-Robots-Tag": "noindex"}
    assert audit_site(index, tmp_path, routes) == {}


def test_duplicates_are_reported_if_every_page_is_noindex(index):
    pages = [build_page(path, title="Same", robots="noindex") for path in ("/a", "/b")]
    assert list_issue_paths(index, audit_documents(index, pages)) == {"duplicate_title": ["/a", "/b"]}


@pytest.mark.parametrize(("progress", "orphans"), [({}, ["/orphan"]), ({"is_limit_reached": True}, None)])
def test_orphan_needs_a_complete_crawl(index, progress, orphans):
    pages = [build_page("/", "/a"), build_page("/a"), build_page("/orphan", "/orphan")]
    for page in pages:
        page["metadata"]["inSitemap"] = True
    assert list_issue_paths(index, audit_documents(index, pages, **progress)).get("orphan_page") == orphans


@pytest.mark.parametrize(("root", "is_suspect"), [("", False), ("/docs", True)])
@pytest.mark.parametrize(
    ("unread_path", "orphans"),
    [
        ("/login", ["/blog/post", "/guide.html"]),
        ("/blog.pdf", ["/blog/post", "/guide.html"]),
        ("/blog", ["/guide.html"]),
        ("/blog.html", ["/guide.html"]),
        ("/blog/page/2/", ["/guide.html"]),
        ("/?page=2", []),
    ],
)
def test_unread_page_hides_only_the_orphans_of_its_section(index, root, unread_path, orphans, is_suspect):
    pages = [build_page(root + path, inSitemap=True) for path in ("/", "/blog/post", "/guide.html")]
    pages += [build_page(root + unread_path, status=503)] if is_suspect else []
    failures = [] if is_suspect else [PageFailure(ORIGIN + root + unread_path, "Timed out")]
    paths = list_issue_paths(index, audit_documents(index, pages, failures=failures), origin=ORIGIN + root)
    assert paths.get("orphan_page", []) == orphans


def test_audit_reports_nothing_that_the_provider_did_not_send(index):
    main_content = build_page("/a") | {"html": '<main><a href="#in-header">Up</a></main>'}
    summary = audit_documents(index, [build_page("/", "/a#unknown", "/a/", "/a/index.html"), main_content])
    assert summary.issue_counts == []
    assert [note.split()[0] for note in summary.notes] == ["Links", "The", "Descriptions", "Sitemap"]


def test_uncrawled_target_is_not_checked_although_another_spelling_is_broken(index):
    pages = [build_page("/", "/a/", "/limited", "/slow"), build_page("/a", status=404)]
    pages.append(build_page("/limited", status=429))
    failures = [PageFailure(f"{ORIGIN}/slow", "Timed out", "", FailureKind.FAILED)]
    paths = list_issue_paths(index, audit_documents(index, pages, failures=failures))
    assert paths == {
        "failed_page": ["/slow"],
        "suspect_page": ["/limited"],
        "error_page": ["/a", "/limited"],
        "not_crawled": ["/a/"],
    }


def test_soft_404_lists_its_referrers(index):
    soft_404 = build_document(f"{ORIGIN}/old", "# Page not found\n\nSorry, we could not find that page.")
    crawl_id = audit_documents(index, [build_page("/", "/old"), build_page("/a"), soft_404]).crawl_id
    (finding,) = index.audits.iter_findings(crawl_id)
    assert finding.issue is Issue.SUSPECT_PAGE
    assert [referrer.url for referrer in index.audits.list_referrers(crawl_id, finding)] == [f"{ORIGIN}/"]


def test_copies_of_one_page_are_not_duplicates(index):
    pages = [build_page("/", "/old"), build_page("/old", "/gone", final_path="/a"), build_page("/a", "/gone")]
    pages += [build_page("/a/", title="Title of /a"), build_page("/gone", status=404)]
    pages += [build_page(f"/away{n}", url=f"https://other.test/{n}", title="Other") for n in range(2)]
    summary = audit_documents(index, pages)
    assert list_issue_paths(index, summary) == {
        "broken_link": ["/gone"],
        "redirect": ["/away0", "/away1", "/old"],
    }
    assert index.audits.find_referrers(summary.crawl_id, f"{ORIGIN}/gone")[1] == 1


def test_routes_are_distinct_pages_and_files_need_no_description(index):
    pages = [build_page("/#/a", "/#/b", description="A"), build_page("/#/b"), build_page("/manual.pdf")]
    pages.append(build_page("/data", contentType="application/json"))
    assert list_issue_paths(index, audit_documents(index, pages)) == {"missing_description": ["/#/b"]}


def test_failures_without_a_url_are_reported(index):
    summary = audit_documents(index, [build_page("/")], reported_failure_count=3)
    (finding,) = index.audits.iter_findings(summary.crawl_id)
    assert (finding.issue, finding.detail) == (
        Issue.MISSING_PAGE,
        "The provider reports 3 failed pages with no URL.",
    )


def test_findings_are_ranked_and_read_in_slices(index):
    pages = [build_page(f"/{n}", "/footer", "/rare" if n == 7 else "/0", title="Same") for n in range(30)]
    pages += [build_page("/rare", status=410), build_page("/footer", status=404)]
    crawl_id = audit_documents(index, pages).crawl_id
    footer, rare, duplicate = index.audits.list_findings(crawl_id, FindingQuery(), limit=3)
    assert (footer.referrer_count, rare.referrer_count, duplicate.issue) == (30, 1, Issue.DUPLICATE_TITLE)
    referrers = index.audits.list_referrers(crawl_id, footer, 28, 5)
    assert [(referrer.url, referrer.text) for referrer in referrers] == [
        (f"{ORIGIN}/{n}", "to /footer") for n in (28, 29)
    ]
    groups = index.audits.list_groups(crawl_id, Issue.BROKEN_LINK)
    assert [group.group for group in groups] == ["404 Not Found", "410 Gone"]
    query = FindingQuery(Issue.BROKEN_LINK, "410 Gone")
    index.index_pending_pages()
    assert index.audits.count_findings(crawl_id, query) == 1
    assert index.audits.get_page_ids(crawl_id, query) == [rare.page_id]
    assert list(index.get_page_ids(PageQuery(crawl_id, findings=query))) == [rare.page_id]


def test_link_checks_decide_unchecked_targets(index):
    urls = [f"{ORIGIN}/a", "https://other.test/gone", "https://other.test/busy"]
    crawl_id = audit_documents(index, [build_page("/", *urls)]).crawl_id
    outcomes = [(LinkStatus.OK, 200), (LinkStatus.BROKEN, 404), (LinkStatus.UNVERIFIED, 429)]
    index.store.link_checks.save_checks(
        crawl_id,
        [LinkCheck(url, *outcome, checked_at=1) for url, outcome in zip(urls, outcomes, strict=True)],
    )
    assert list_issue_paths(index, run_audit(index, crawl_id)) == {
        "broken_link": [urls[1]],
        "unverified_link": [urls[2]],
    }
    assert index.audits.list_unchecked_urls(crawl_id, internal=False) == [urls[2]]


def test_audit_is_cached_until_the_crawl_changes(index):
    crawl = add_pages(index.store, "job", [build_page("/", "/a")])
    assert get_cached_audit(index, crawl.id) is None
    summary = run_audit(index, crawl.id)
    assert list_issue_paths(index, summary) == {"not_crawled": ["/a"]}
    assert run_audit(index, crawl.id) == get_cached_audit(index, crawl.id) == summary

    add_pages(index.store, "job", [build_page("/a", status=404)])
    assert not get_cached_audit(index, crawl.id).is_current
    assert list_issue_paths(index, run_audit(index, crawl.id)) == {"broken_link": ["/a"]}

    override_verdicts(index.store, crawl.id, [build_page_id(crawl.id, 0)], True)
    assert list_issue_paths(index, run_audit(index, crawl.id)) == {
        "suspect_page": ["/"],
        "error_page": ["/a"],
    }


def test_error_is_superseded_by_another_fetch_of_the_page(index):
    pages = [build_page("/", "/a"), build_page("/a"), build_page("/a", status=404)]
    assert audit_documents(index, pages).issue_counts == []


def test_skipped_link_to_another_site_is_listed_as_external(index):
    failures = [PageFailure("https://other.test/", "Skipped", "", FailureKind.SKIPPED)]
    summary = audit_documents(index, [build_page("/", "https://other.test/")], failures=failures)
    assert list_issue_paths(index, summary) == {"unchecked_external_link": ["https://other.test/"]}
    assert summary.unchecked_external_count == 1


def test_damaged_page_is_missing_and_its_links_are_not_broken(index):
    crawl = add_reconciled_crawl(index.store, "job", [build_page("/", "/a"), build_page("/a")])
    run_audit(index, crawl.id)
    index.store.db.execute("UPDATE loose_blobs SET checksum = 1 WHERE id = (SELECT max(blob_id) FROM pages)")
    override_verdicts(index.store, crawl.id, [build_page_id(crawl.id, 0)], False)
    assert list_issue_paths(index, run_audit(index, crawl.id)) == {
        "missing_page": ["/a"],
        "not_crawled": ["/a"],
    }


def test_audit_is_rebuilt_if_its_table_is_lost(index):
    crawl_id = audit_documents(index, LINKED_TWICE).crawl_id
    index.db.execute("DROP TABLE audits; PRAGMA user_version = 0")
    assert list_issue_paths(index, run_audit(index, crawl_id)) == {"broken_link": ["/gone"]}


def test_recrawls_keep_two_audits(index):
    crawl_ids = [audit_documents(index, LINKED_TWICE, f"week {week}").crawl_id for week in range(4)]
    assert [crawl_id for crawl_id in crawl_ids if get_cached_audit(index, crawl_id)] == crawl_ids[2:]
    assert index.db.execute("SELECT count(*) FROM link_targets").get == 2
    assert list_issue_paths(index, run_audit(index, crawl_ids[1])) == {"broken_link": ["/gone"]}


def test_deleting_a_crawl_removes_its_links_from_the_index(index):
    old_pages = [build_page("/a", "/private-path"), build_page("/private-path", status=404)]
    old_crawl = index.store.crawls.require_by_id(audit_documents(index, old_pages, "old").crawl_id)
    assert audit_documents(index, [build_page("/a")], "new").issue_counts[0].fixed_count == 1
    delete_crawl(index.store, old_crawl)
    compact_store(index.store)
    assert (
        index.db.execute("SELECT count(*) FROM link_targets UNION SELECT count(*) FROM audit_findings").get
        == 0
    )


def test_crawl_deleted_during_its_audit_leaves_no_rows(index):
    crawl = add_reconciled_crawl(index.store, "job", LINKED_TWICE)
    run_audit(index, crawl.id)
    override_verdicts(index.store, crawl.id, [build_page_id(crawl.id, 0)], True)
    with pytest.raises(CrawlDeletedError):
        run_audit(index, crawl.id, lambda *_: delete_crawl(index.store, crawl))
    assert index.purge_batch()
    assert index.audits.get_audit(crawl.id) is None


def test_retried_page_updates_the_audit(index):
    crawl_id = audit_documents(index, [build_page("/", "/a"), build_page("/a", status=500)]).crawl_id
    payload = json.dumps(build_page("/a", "/b")).encode()
    page = PageUpdate("retry", f"{ORIGIN}/a", 0, len(payload), title="A", status_code=200)
    with index.store.write() as transaction:
        transaction.replace_page(transaction.find_crawl(crawl_id), build_page_id(crawl_id, 1), page, payload)
    assert list_issue_paths(index, run_audit(index, crawl_id)) == {"not_crawled": ["/b"]}
