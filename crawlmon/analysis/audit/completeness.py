"""Decides whether a crawl covers its scope well enough for an audit without findings to be trusted."""

from crawlmon.model import Crawl, Health, JobStatus


def describe_incompleteness(crawl: Crawl) -> str:
    """Return a sentence on why an audit of `crawl` can miss findings, or "" if the crawl is complete."""
    if not crawl.has_ended:
        cause = "The crawl is still running"
    elif not crawl.assessment.usable_count:
        return "The crawl has no usable page."
    elif crawl.status is not JobStatus.COMPLETED:
        cause = "The crawl failed" if crawl.status is JobStatus.FAILED else "The crawl was cancelled"
    elif not crawl.reconciled:
        cause = "The crawl is not reconciled"
    elif crawl.health is Health.BAD:
        cause = "Over half of the URLs failed or are suspect"
    elif crawl.limit_reached:
        cause = "The crawl reached its page limit"
    else:
        return ""
    return f"{cause}, so the audit may cover only part of the site."
