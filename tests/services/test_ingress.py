import shutil

import pytest

from crawlmon.model import CrawlmonError, IngressMode, Settings
from crawlmon.services.ingress import get_unavailable_reason, normalize_public_url, set_listen_address
from crawlmon.system.secret_store import NoKeyringError
from tests.support.tunnels import cloudflared, set_ingress_mode

__all__ = ["cloudflared"]


@pytest.mark.parametrize(
    ("user_input", "expected_url"),
    [
        (" Hooks.Example.com/ ", "https://hooks.example.com"),
        ("\ufeff<https://example.com/hooks/main/>", "https://example.com"),
        ("https://example.com/crawlmon/hooks", "https://example.com/crawlmon"),
        ("https://example.com/webhooks", "https://example.com/webhooks"),
        ("192.168.1.20:8787", "http://192.168.1.20:8787"),
    ],
)
def test_normalize_public_url_returns_base_url(user_input, expected_url):
    assert normalize_public_url(user_input) == expected_url


@pytest.mark.parametrize(
    ("ingress_mode", "options", "expected_message"),
    [
        (IngressMode.CUSTOM_URL, {}, "Enter the URL"),
        (IngressMode.CUSTOM_URL, {"public_url": "ftp://example.com"}, "not an http or https URL"),
        (IngressMode.CUSTOM_URL, {"public_url": "example.com/?key=1"}, "must not contain"),
        (IngressMode.CUSTOM_URL, {"public_url": "me:pass@example.com"}, "password"),
        (IngressMode.CUSTOM_URL, {"public_url": "0.0.0.0:8787"}, "not a routable address"),
        (IngressMode.NGROK, {}, "needs your account's authtoken"),
        (IngressMode.NGROK, {"ngrok_token": "a\nb", "session_only": True}, "control or non-ASCII character"),
        (
            IngressMode.NGROK,
            {"ngrok_token": "a", "ngrok_domain": "mine", "session_only": True},
            "not a fully qualified domain",
        ),
    ],
)
def test_configure_ingress_rejects_invalid_options_without_changes(
    store, ingress_mode, options, expected_message
):
    with pytest.raises(CrawlmonError, match=expected_message):
        set_ingress_mode(store, ingress_mode, **options)
    assert store.key_values.get(Settings) == Settings()


def test_configure_ingress_changes_nothing_without_keyring(store):
    with pytest.raises(NoKeyringError):
        set_ingress_mode(store, IngressMode.NGROK, ngrok_token="token")
    assert store.key_values.get(Settings) == Settings()


def test_configure_ingress_requires_cloudflared_executable(store, monkeypatch):
    assert get_unavailable_reason(IngressMode.CLOUDFLARED) == ""
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    with pytest.raises(CrawlmonError, match="not installed"):
        set_ingress_mode(store, IngressMode.CLOUDFLARED)


def test_public_url_is_retained_when_mode_changes(store):
    set_ingress_mode(store, IngressMode.CUSTOM_URL, public_url="example.com")
    set_ingress_mode(store, IngressMode.POLLING, public_url="invalid url")
    set_ingress_mode(store, IngressMode.CUSTOM_URL)
    assert store.key_values.get(Settings).public_url == "https://example.com"


def test_set_listen_address_rejects_invalid_host_or_port(store):
    set_listen_address(store, " [::1] ", 8788)
    for invalid_options in ({"host": "http://example.com"}, {"host": "0.0.0.0", "port": 0}):
        with pytest.raises(CrawlmonError):
            set_listen_address(store, **invalid_options)
    assert store.key_values.get(Settings) == Settings(host="::1", port=8788)
