"""Builders of crawls with links, and readers of their audits."""

from crawlmon.model.audit import FindingQuery
from crawlmon.services.audit import run_audit
from tests.support.crawls import add_reconciled_crawl, build_document

ORIGIN = "https://docs.test"


def build_text(subject):
    """Return text that is not thin, and that is unique to `subject`."""
    stem = "".join(filter(str.isalnum, subject))
    return " ".join(f"{stem}word{number}" for number in range(60))


def build_linked_page(path, *references, status=200, final_path=None, **metadata):
    """Return a Firecrawl document whose Markdown links to `references`."""
    final_path = final_path or path
    links = " ".join(f"[to {reference}]({reference})" for reference in references)
    document = build_document(ORIGIN + path, f"{build_text(final_path)}\n\n{links}", status=status)
    document["metadata"] |= {"title": f"Title of {final_path}", "url": ORIGIN + final_path} | metadata
    return document


def audit_documents(index, documents, job_id="job", **arguments):
    return run_audit(index, add_reconciled_crawl(index.store, job_id, documents, **arguments).id)


def list_issue_paths(index, summary, state=None, origin=ORIGIN):
    """Return the sorted URLs of each issue, without `origin`."""
    paths = {}
    for finding in index.audits.iter_findings(summary.crawl_id, FindingQuery(state=state)):
        paths.setdefault(finding.issue.value, []).append(finding.url.removeprefix(origin))
    return {issue: sorted(issue_paths) for issue, issue_paths in paths.items()}


def build_raw_page(path, html, **metadata):
    return build_linked_page(path, **metadata) | {"rawHtml": html}


NOT_FOUND_PAGE = build_linked_page("/gone", status=404)
LINKED_TWICE = [build_linked_page("/a", "/gone"), build_linked_page("/b", "/gone"), NOT_FOUND_PAGE]
