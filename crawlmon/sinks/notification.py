"""Sends an AlertMessage to an Apprise URL. Slow to import, and every function blocks."""

import logging
import re
from urllib.parse import unquote

from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, NotifyType
from apprise.conversion import text_to_markdown
from apprise.plugins.discord import NotifyDiscord
from apprise.plugins.fluxer import NotifyFluxer
from apprise.plugins.mattermost import NotifyMattermost
from apprise.plugins.nextcloudtalk import NotifyNextcloudTalk
from apprise.plugins.revolt import NotifyRevolt

from crawlmon.model import CrawlmonError, Severity
from crawlmon.model.alert import AlertMessage
from crawlmon.utils.formatting import strip_control_characters

_TIMEOUT_SECONDS = 30
_MAX_ERROR_CHARACTERS = 300
_MIN_REDACTED_CHARACTERS = 4  # Masking a part such as "1" would garble the error message.
_NOTIFY_TYPES = {
    Severity.ACTIVE: NotifyType.INFO,
    Severity.GOOD: NotifyType.SUCCESS,
    Severity.WARNING: NotifyType.WARNING,
    Severity.BAD: NotifyType.FAILURE,
}
# These services render Markdown in a message that Apprise sends as plain text, without escaping it.
_IMPLICIT_MARKDOWN_SERVICES = (
    NotifyDiscord,
    NotifyFluxer,
    NotifyMattermost,
    NotifyNextcloudTalk,
    NotifyRevolt,
)
# The start of a mention, of a tag or Slack control sequence, or of a Markdown link target.
_ACTIVE_SYNTAX_PATTERN = re.compile(r"[@<](?=\S)|\](?=[(:\[])")
_ZERO_WIDTH_SPACE = "\u200b"

# The records of these libraries can contain the URL, so they must not reach the handlers of the root logger.
for _logger_name in ("apprise", "urllib3"):
    logging.getLogger(_logger_name).propagate = False
    logging.getLogger(_logger_name).addHandler(logging.NullHandler())


def get_service_name(url: str) -> str:
    """Return the name of the service that `url` addresses. Raise CrawlmonError if `url` is invalid."""
    return str(_load_service(url).service_name)


def send_notification(url: str, message: AlertMessage) -> None:
    """Raise CrawlmonError, with no part of `url` in its message, unless the service accepts `message`."""
    service = _load_service(url)
    title, body = _neutralize_text(message.title), _neutralize_text(message.body)
    is_sent_as_text = service.resolve_format(NotifyFormat.TEXT) is NotifyFormat.TEXT
    if is_sent_as_text and isinstance(service, _IMPLICIT_MARKDOWN_SERVICES):
        title, body = map(text_to_markdown, (title, body))
    # With a declared `body_format`, Apprise escapes the body for services that take HTML or Markdown.
    with Apprise(service).notify(
        body, title, _NOTIFY_TYPES[message.severity], NotifyFormat.TEXT, timeout=_TIMEOUT_SECONDS
    ) as result:
        if result:
            return
        if result.timeout_count:
            cause = f"No response within {_TIMEOUT_SECONDS} s."
        else:
            cause = " ".join(dict.fromkeys(entry.message for entry in result.logs()))
    cause = strip_control_characters(_redact_url_parts(cause, url))[:_MAX_ERROR_CHARACTERS]
    raise CrawlmonError(f"The alert was not delivered. {cause}".strip())


def _load_service(url: str) -> NotifyBase:
    asset = AppriseAsset(app_id="crawlmon", app_desc="crawlmon")
    service = None if re.search(r"[\x00-\x1f]", url) else Apprise.instantiate(url, asset=asset)
    if service:
        return service
    if url.lower().startswith(("http://", "https://")):
        advice = "For a generic webhook, replace https:// with jsons://, or http:// with json://."
    else:
        advice = "Examples: slack://TOKEN_A/TOKEN_B/TOKEN_C, mailtos://USER:PASSWORD@HOST, jsons://HOST/PATH."
    raise CrawlmonError(f"The URL is not a valid Apprise URL. {advice}")


def _neutralize_text(text: str) -> str:
    """Remove control characters, and disable mentions, tags and links in any service's markup.

    Mentions have no escape syntax, so a zero-width space is inserted instead.
    """
    text = "\n".join(map(strip_control_characters, text.split("\n")))
    return _ACTIVE_SYNTAX_PATTERN.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text)


def _redact_url_parts(text: str, url: str) -> str:
    """Mask each component of `url` after its scheme: which ones are credentials depends on the service."""
    parts = re.split(r"[?&][^=&]*=|[/:@,#]", url.partition("://")[2])
    for part in sorted({*parts, *map(unquote, parts)}, key=len, reverse=True):
        if len(part) >= _MIN_REDACTED_CHARACTERS:
            text = text.replace(part, "•••")
    return text
