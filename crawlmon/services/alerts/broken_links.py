"""Alerts on the broken links that an accepted run of a site has, and that the last reported run lacked."""

from contextlib import suppress

from crawlmon.model import CrawlmonError, Severity
from crawlmon.model.alert import AlertMessage
from crawlmon.model.audit import Finding, FindingQuery, Issue
from crawlmon.model.site import Site, SiteRun
from crawlmon.services.alerts.change_summary import truncate_line
from crawlmon.services.alerts.delivery import iter_unaudited_runs
from crawlmon.services.audit import run_audit
from crawlmon.store import Store
from crawlmon.store.index import PageIndex
from crawlmon.utils.formatting import pluralize

_MAX_LISTED_LINKS = 5


def queue_broken_link_alerts(store: Store, now: float) -> None:
    """Audit the last accepted run of each site, for each channel with `includes_broken_links`."""
    for pending_channel, site, run in iter_unaudited_runs(store):
        reported_run_id = pending_channel.audited_run_ids.get(site.id, 0)
        message = None
        with suppress(CrawlmonError), PageIndex(store) as index:  # The run's crawl is deleted or damaged.
            message = _build_message(index, site, run, reported_run_id, now)
        with store.write(now):
            channel = store.alert_channels.find_by_name(pending_channel.name)
            if channel and channel.audited_run_ids.get(site.id, 0) < run.id:
                channel.audited_run_ids[site.id] = run.id
                if message:
                    channel.enqueue_message(message)
                store.alert_channels.save(channel)


def _build_message(
    index: PageIndex, site: Site, run: SiteRun, reported_run_id: int, now: float
) -> AlertMessage | None:
    """`Finding.state` is relative to the previous crawl, which may be a run that no alert reported."""
    stored_runs = index.store.sites.list_stored_runs(site.id)
    reported_run = next((each for each in stored_runs if each.id == reported_run_id), None)
    known_urls: set[str] = set()
    if reported_run:
        known_urls.update(finding.url for finding in _list_broken_links(index, reported_run))
        # A link check of only the later run does not show that a link has broken since the earlier one.
        known_urls.update(
            check.url
            for check in index.store.link_checks.list_by_crawl(run.crawl_id or 0)
            if index.audits.is_target_unchecked(reported_run.crawl_id or 0, check.url)
        )
    if not (findings := [each for each in _list_broken_links(index, run) if each.url not in known_urls]):
        return None
    sections = []
    for finding in findings[:_MAX_LISTED_LINKS]:
        lines = [finding.url]
        for referrer in index.audits.list_referrers(run.crawl_id or 0, finding, limit=1):
            lines += [
                f"{finding.group}, linked from {pluralize(finding.referrer_count, 'page')}, such as",
                referrer.url,
            ]
        sections.append("\n".join(map(truncate_line, lines)))
    if len(findings) > _MAX_LISTED_LINKS:
        sections.append(f"And {len(findings) - _MAX_LISTED_LINKS:,} more.")
    sections.append(f"Job: {run.job_id}")
    count_text = pluralize(len(findings), "new broken link" if reported_run else "broken link")
    return AlertMessage(f"{site.name}: {count_text}", "\n\n".join(sections), Severity.BAD, now)


def _list_broken_links(index: PageIndex, run: SiteRun) -> list[Finding]:
    summary = run_audit(index, run.crawl_id or 0)
    return list(index.audits.iter_findings(summary.crawl_id, FindingQuery(Issue.BROKEN_LINK)))
