"""Describes a crawl's suspect pages and health: what is wrong, and what the user can do."""

from typing import NamedTuple

from crawlmon.model import Crawl, SuspectReason
from crawlmon.providers import PROVIDERS
from crawlmon.utils.formatting import conjugate_was, pluralize

_MAX_LISTED_REASONS = 3


class ReasonText(NamedTuple):
    label: str  # For a table cell.
    singular_predicate: str  # Completes "This page …".
    plural_predicate: str  # Completes "These pages …".
    advice: str

    @property
    def explanation(self) -> str:
        return f"This page {self.singular_predicate}."


def _describe_appearance(label: str, appearance: str, advice: str) -> ReasonText:
    return ReasonText(label, f"looks like {appearance}", f"look like {appearance}", advice)


_RENDERING_ADVICE = "The content may render late: crawl with a longer wait for JavaScript."
_BLOCKING_ADVICE = "The site may be failing or blocking the crawler: try again later, or more slowly."
_CREDENTIALS_ADVICE = "If the status is 401, send an Authorization or Cookie header (--header)."

REASON_TEXTS = {
    SuspectReason.ERROR_STATUS: ReasonText(
        "error status",
        "has an HTTP error status",
        "have an HTTP error status",
        f"{_BLOCKING_ADVICE} {_CREDENTIALS_ADVICE}",
    ),
    SuspectReason.EMPTY: ReasonText("empty", "has no content", "have no content", _RENDERING_ADVICE),
    SuspectReason.SIGN_IN: _describe_appearance(
        "sign-in", "a sign-in form", "Crawl with a signed-in session's cookie, or exclude the private paths."
    ),
    SuspectReason.PAYWALL: ReasonText(
        "paywall", "stops at a paywall", "stop at a paywall", "Crawl with a subscriber's session cookie."
    ),
    SuspectReason.CHALLENGE: _describe_appearance(
        "challenge", "a bot challenge", "Crawl more slowly, or ask the site's owner to allow the crawler."
    ),
    SuspectReason.LOADING: _describe_appearance("loading", "a loading screen", _RENDERING_ADVICE),
    SuspectReason.ERROR_PAGE: _describe_appearance("error text", "an error message", _BLOCKING_ADVICE),
    SuspectReason.NAVIGATION_ONLY: ReasonText(
        "menu only", "has only the site's navigation", "have only the site's navigation", _RENDERING_ADVICE
    ),
    SuspectReason.SHARED_TEXT: ReasonText(
        "same text",
        "has the same text as many others",
        "have the same text as many others",
        "Open one in a browser to see whether the site served a placeholder.",
    ),
    SuspectReason.SHARED_REDIRECT: ReasonText(
        "redirected",
        "redirects to the same URL as many others",
        "redirect to the same URL as many others",
        "Open one in a browser to see whether it was removed or needs a session.",
    ),
    SuspectReason.TEXT_LOSS: ReasonText(
        "lost text",
        "lost most of the text of its last good version",
        "lost most of the text of their last good version",
        _RENDERING_ADVICE,
    ),
    SuspectReason.USER: ReasonText(
        "marked", "was marked as suspect by you", "were marked as suspect by you", ""
    ),
}


class HealthIssue(NamedTuple):
    headline: str  # A few words, for a list.
    message: str  # Empty if another part of the summary states the issue.


def list_health_issues(crawl: Crawl) -> list[HealthIssue]:
    """Return the issues that determine `crawl.health`, most important first."""
    assessment = crawl.assessment
    issues = []
    if crawl.suspect_count and (crawl.has_ended or crawl.has_early_warning):
        issues.append(HealthIssue(f"{crawl.suspect_count:,} suspect", _format_suspect_pages(crawl)))
    if crawl.health and assessment.not_found_count and not assessment.usable_count:
        count = assessment.not_found_count
        message = (
            f"No page is usable: {pluralize(count, 'page')} {conjugate_was(count)} not found (404 or 410)."
        )
        issues.append(HealthIssue(f"{count:,} not found", f"{message} Check the URL."))
    if crawl.failure_count:
        issues.append(HealthIssue(f"{crawl.failure_count:,} failed", ""))
    if (crawl.has_ended and crawl.limit_reached) or crawl.is_limit_lowered:
        issues.append(_describe_limit(crawl))
    if crawl.no_url_count:
        message = f"The imported file has no URL for {pluralize(crawl.no_url_count, 'page')}."
        issues.append(HealthIssue(f"{crawl.no_url_count:,} without URL", message))
    if crawl.cached_page_count:
        message = (
            f"{PROVIDERS[crawl.provider].title} served {pluralize(crawl.cached_page_count, 'page')} from its "
            "cache although fresh pages were requested, so the text may be out of date."
        )
        issues.append(HealthIssue(f"{crawl.cached_page_count:,} cached", message))
    if crawl.health and crawl.has_shrunk and assessment.usable_count:
        message = (
            f"The last healthy crawl of this scope had {assessment.baseline_page_count:,} usable pages, "
            f"and this one has {assessment.usable_count:,}."
        )
        issues.append(HealthIssue(f"down from {assessment.baseline_page_count:,}", message))
    return issues


def _format_suspect_pages(crawl: Crawl) -> str:
    total = crawl.assessment.page_count
    counts = sorted(crawl.assessment.suspect_counts.items(), key=lambda item: -item[1])
    predicates = [
        REASON_TEXTS[reason].singular_predicate if count == 1 else REASON_TEXTS[reason].plural_predicate
        for reason, count in counts
    ]
    if crawl.has_early_warning:
        subject = f"All {total:,} pages so far"
    else:
        subject = f"{crawl.suspect_count:,} of {pluralize(total, 'page')}"
    if len(counts) == 1:
        message = f"{subject} {predicates[0]}."
    else:
        parts = [f"{count:,} {predicate}" for (_, count), predicate in zip(counts, predicates, strict=True)]
        del parts[_MAX_LISTED_REASONS:]
        message = (
            f"{subject} are suspect{', of which' if len(parts) < len(counts) else ':'} {', '.join(parts)}."
        )
    if crawl.has_early_warning:
        message += " Cancel the crawl if you do not want the rest."
    # Advice on how to crawl the site applies only if the pages are not isolated cases.
    return f"{message} {REASON_TEXTS[counts[0][0]].advice}".strip() if 4 * counts[0][1] > total else message


def _describe_limit(crawl: Crawl) -> HealthIssue:
    limit = pluralize(crawl.page_limit or 0, "page")
    if not crawl.is_limit_lowered:
        message = (
            f"The limit of {limit} was reached, so the site may have more. Run again with a higher limit."
        )
        return HealthIssue("limit reached", message)
    verb = "may have lowered" if crawl.is_limit_uncertain else "lowered"
    message = (
        f"{PROVIDERS[crawl.provider].title} {verb} the limit from {crawl.requested_page_limit:,} to {limit}"
        f"{', which was reached' if crawl.limit_reached else ''}. Check your plan and its balance."
    )
    return HealthIssue("limit lowered", message)
