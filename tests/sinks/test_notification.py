import io
import logging
import socket
from html.parser import HTMLParser

import pytest
from apprise.plugins.discord import NotifyDiscord
from apprise.plugins.slack import NotifySlack
from markdown_it import MarkdownIt

from crawlmon.model import CrawlmonError, Severity
from crawlmon.model.alert import AlertMessage
from crawlmon.sinks import notification
from crawlmon.sinks.notification import get_service_name, send_notification
from tests.support.automation import URL_TOKEN, SmtpReceiver, WebhookReceiver

MARKUP_TEXT = "@everyone <!channel> <@123> <b>bold</b> **bold** `code` [link](/target) ![](/pixel) a&amp;b"
MESSAGE = AlertMessage(f"Title {MARKUP_TEXT}", f"{MARKUP_TEXT}\x1b[31m", Severity.BAD, 0)


@pytest.fixture
def receiver():
    with WebhookReceiver() as server:
        yield server


@pytest.fixture
def root_log():
    """The output of a handler on the root logger. `caplog` also captures loggers that do not propagate."""
    handler = logging.StreamHandler(io.StringIO())
    logging.getLogger().addHandler(handler)
    yield handler.stream
    logging.getLogger().removeHandler(handler)


def parse_html(html):
    """Return the start tags and the visible text of `html`."""
    tags, texts = set(), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, _attributes: tags.add(tag)
    parser.handle_data = texts.append
    parser.feed(html)
    return tags, "".join(texts).replace("\u200b", "").replace("\xa0", " ")


def assert_no_mention(payload):
    assert [text for text in ("@everyone", "<!channel", "<@123", "\\x1b") if text in repr(payload)] == []


def test_webhook_receives_title_body_and_type(receiver):
    send_notification(receiver.apprise_url, AlertMessage("docs failed", "Line 1\nLine 2", Severity.BAD, 0))
    (payload,) = receiver.payloads
    assert (payload["title"], payload["message"], payload["type"]) == (
        "docs failed",
        "Line 1\nLine 2",
        "failure",
    )


@pytest.mark.parametrize(
    ("format_name", "render_html"),
    [("html", str), ("markdown", MarkdownIt().render)],
    ids=["html", "markdown"],
)
def test_markup_renders_as_text(receiver, format_name, render_html):
    send_notification(f"{receiver.apprise_url}?format={format_name}", MESSAGE)
    tags, text = parse_html(render_html(receiver.payloads[0]["message"]))
    assert tags <= {"p"}
    assert MARKUP_TEXT in text
    assert_no_mention(receiver.payloads)


@pytest.mark.parametrize(
    ("url", "text_key"), [("mmost://127.0.0.1:{port}/token", "text"), ("discord://123/token", "content")]
)
def test_plain_text_is_escaped_for_service_that_renders_markdown(receiver, monkeypatch, url, text_key):
    monkeypatch.setattr(NotifyDiscord, "notify_url", receiver.url)
    send_notification(url.format(port=receiver.server_port), MESSAGE)
    tags, text = parse_html(MarkdownIt().render(receiver.payloads[0][text_key]))
    assert tags == {"p"}
    assert text.count(MARKUP_TEXT) == 2
    assert_no_mention(receiver.payloads)


def test_slack_message_has_no_control_sequence(receiver, monkeypatch):
    monkeypatch.setattr(NotifySlack, "webhook_url", receiver.url)
    send_notification("slack://T000/B000/token", MESSAGE)
    (payload,) = receiver.payloads
    assert payload["mrkdwn"] is False
    assert "**bold**" in payload["attachments"][0]["text"]
    assert "<" not in repr(payload)
    assert_no_mention(payload)


def test_email_is_plain_text_without_injected_headers():
    with SmtpReceiver() as server:
        send_notification(server.apprise_url, AlertMessage("A\r\nBcc: c", MARKUP_TEXT, Severity.BAD, 0))
    (message,) = server.messages
    assert message.get_content_type() == "text/plain"
    assert message["Bcc"] is None
    assert MARKUP_TEXT in message.get_content().replace("\u200b", "")


def test_error_response_is_reported_without_url(receiver, root_log):
    receiver.status = 503
    with pytest.raises(CrawlmonError, match="503") as error_info:
        send_notification(receiver.apprise_url, MESSAGE)
    assert URL_TOKEN not in str(error_info.value) + root_log.getvalue()


def test_unresponsive_server_times_out(monkeypatch):
    monkeypatch.setattr(notification, "_TIMEOUT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as server, pytest.raises(CrawlmonError, match="No response"):
        send_notification(f"json://127.0.0.1:{server.getsockname()[1]}/", MESSAGE)


@pytest.mark.parametrize(
    "url", ["{}", "unknown://{}", "slack://{}!", "https://127.0.0.1/{}", "json://a/{}\nb"]
)
def test_invalid_url_is_rejected_without_being_quoted(url, root_log):
    with pytest.raises(CrawlmonError, match="not a valid Apprise URL") as error_info:
        get_service_name(url.format(URL_TOKEN))
    assert URL_TOKEN not in str(error_info.value) + root_log.getvalue()
