"""Configuration and status of the webhook endpoint."""

import ipaddress
import os
import re
import shutil
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from crawlmon.ipc.engine_lock import is_engine_running
from crawlmon.model import (
    CrawlmonError,
    IngressMode,
    IngressStatus,
    Reachability,
    SecretKind,
    Secrets,
    Settings,
)
from crawlmon.model.crawl import get_host
from crawlmon.services.context import AppContext
from crawlmon.store import Store
from crawlmon.store.async_access import run_in_store
from crawlmon.system.secret_store import SecretStore
from crawlmon.utils.async_tasks import run_in_thread
from crawlmon.utils.formatting import format_time
from crawlmon.utils.urls import normalize_url
from crawlmon.utils.user_input import normalize_secret, strip_secret

CLOUDFLARED_MISSING_MESSAGE = "cloudflared is not installed. Download it from Cloudflare and add it to PATH."
NGROK_TOKEN_KEYRING_ENTRY = "ngrok authtoken"  # Cannot collide with a source name, which has no spaces.
NGROK_TOKEN_VARIABLE = "NGROK_AUTHTOKEN"
NGROK_TOKEN_MISSING_MESSAGE = (
    f"ngrok needs your account's authtoken. Enter it in crawlmon, or set {NGROK_TOKEN_VARIABLE}."
)

MODE_TITLES = {
    IngressMode.POLLING: "Polling only",
    IngressMode.CUSTOM_URL: "Custom URL",
    IngressMode.CLOUDFLARED: "Cloudflare Tunnel",
    IngressMode.NGROK: "ngrok",
}
MODE_DESCRIPTIONS = {
    IngressMode.POLLING: "Needs no setup and exposes no port. Pages arrive a few seconds later.",
    IngressMode.CUSTOM_URL: "Your reverse proxy, named tunnel or Tailscale Funnel, "
    "or this computer's LAN address.",
    IngressMode.CLOUDFLARED: "A quick tunnel. Needs the cloudflared executable, but no account. "
    "The URL changes at each start.",
    IngressMode.NGROK: "Needs an account's authtoken. The URL is stable. "
    "The free plan allows 20,000 deliveries per month.",
}


def find_cloudflared_executable() -> str | None:
    # An application started from a desktop launcher does not inherit the shell's PATH.
    fallback_directories = ["/opt/homebrew/bin", "/usr/local/bin", str(Path.home() / ".local" / "bin")]
    return shutil.which("cloudflared", path=os.pathsep.join([*os.get_exec_path(), *fallback_directories]))


def read_ngrok_token(secret_store: SecretStore) -> str:
    """Return the token from `NGROK_AUTHTOKEN`, or else from `secret_store`. Blocks on the keyring."""
    environment_token = strip_secret(SecretKind.API_KEY, os.environ.get(NGROK_TOKEN_VARIABLE, ""))
    return environment_token or secret_store.read_saved(NGROK_TOKEN_KEYRING_ENTRY).api_key


def get_unavailable_reason(ingress_mode: IngressMode) -> str:
    """Return why `ingress_mode` is unavailable on this computer, or an empty string if it is available."""
    if ingress_mode is IngressMode.CLOUDFLARED and not find_cloudflared_executable():
        return CLOUDFLARED_MISSING_MESSAGE
    return ""


def normalize_public_url(user_input: str) -> str:
    """Return the base URL of `user_input`, without a trailing /hooks/NAME."""
    if not user_input.strip():
        raise CrawlmonError("Enter the URL at which the provider can reach this computer.")
    url_parts = urlsplit(normalize_url(user_input))
    if url_parts.query or url_parts.fragment or re.search(r"\s", url_parts.path):
        raise CrawlmonError(
            "The URL must not contain whitespace, a query or a fragment, because /hooks/NAME is appended."
        )
    if url_parts.hostname in ("0.0.0.0", "::"):
        raise CrawlmonError(
            f"{url_parts.hostname} is not a routable address. Enter this computer's LAN address."
        )
    return url_parts._replace(path=re.sub(r"(?i)(/hooks(/[^/]*)?)?/*$", "", url_parts.path)).geturl()


def normalize_ngrok_domain(user_input: str) -> str:
    """Return the hostname in `user_input`. An empty result makes ngrok assign the domain."""
    domain = get_host(normalize_url(user_input)) if user_input.strip() else ""
    if domain and "." not in domain:
        raise CrawlmonError(f"{domain!r} is not a fully qualified domain, such as example.ngrok-free.app.")
    return domain


async def configure_ingress(
    context: AppContext,
    ingress_mode: IngressMode,
    *,
    public_url: str | None = None,
    ngrok_domain: str | None = None,
    ngrok_token: str = "",
    session_only: bool = False,
) -> None:
    """Set `ingress_mode`; a running engine applies it immediately.

    Options that are omitted, or that belong to another mode, keep their stored values.
    Raises NoKeyringError, with no changes, if `ngrok_token` needs a keyring and `session_only` is false.
    """
    if unavailable_reason := get_unavailable_reason(ingress_mode):
        raise CrawlmonError(unavailable_reason)
    settings = context.store.key_values.get(Settings)
    changes = {}
    if ingress_mode is IngressMode.CUSTOM_URL:
        changes["public_url"] = normalize_public_url(
            settings.public_url if public_url is None else public_url
        )
    elif ingress_mode is IngressMode.NGROK:
        if ngrok_domain is not None:
            changes["ngrok_domain"] = normalize_ngrok_domain(ngrok_domain)
        if token := _normalize_ngrok_token(ngrok_token):
            await run_in_thread(
                partial(
                    context.secret_store.save,
                    NGROK_TOKEN_KEYRING_ENTRY,
                    Secrets(api_key=token),
                    session_only=session_only,
                )
            )
        elif not await has_ngrok_token(context.secret_store):
            raise CrawlmonError(NGROK_TOKEN_MISSING_MESSAGE)
    await run_in_store(
        context.store.data_directory,
        lambda thread_store: _update_ingress_settings(thread_store, ingress_mode=ingress_mode, **changes),
    )


async def has_ngrok_token(secret_store: SecretStore) -> bool:
    return bool(await run_in_thread(partial(read_ngrok_token, secret_store)))


async def delete_ngrok_token(context: AppContext) -> None:
    """Delete the stored token. If the ingress mode is NGROK, reset it to POLLING."""
    await run_in_thread(partial(context.secret_store.delete, NGROK_TOKEN_KEYRING_ENTRY))
    if context.store.key_values.get(Settings).ingress_mode is IngressMode.NGROK:
        await run_in_store(
            context.store.data_directory, partial(_update_ingress_settings, ingress_mode=IngressMode.POLLING)
        )


def request_recheck(store: Store) -> None:
    """Make the engine probe the endpoint again. A connected quick tunnel keeps its URL."""
    _update_ingress_settings(store)


def set_listen_address(store: Store, host: str | None = None, port: int | None = None) -> None:
    changes: dict[str, object] = {}
    if host is not None:
        changes["host"] = _normalize_listen_host(host)
    if port is not None:
        if not 1 <= port <= 65535:
            raise CrawlmonError(f"Port {port} is out of range. Use a port from 1 to 65535.")
        changes["port"] = port
    store.key_values.update(Settings, **changes)


def get_status(store: Store) -> IngressStatus:
    """Return the ingress status, ignoring one from a stopped engine or an earlier `ingress_revision`."""
    settings = store.key_values.get(Settings)
    if settings.ingress_mode is IngressMode.POLLING or not is_engine_running(store.data_directory):
        return IngressStatus()
    stored_status = store.key_values.get(IngressStatus)
    is_current = (
        stored_status.revision == settings.ingress_revision
        and stored_status.reachability is not Reachability.OFF
    )
    return stored_status if is_current else IngressStatus(reachability=Reachability.CHECKING)


def format_status(ingress_mode: IngressMode, status: IngressStatus, now: float) -> str:
    match status.reachability:
        case Reachability.OFF if ingress_mode is IngressMode.POLLING:
            return "Polling only: no public URL."
        case Reachability.OFF:
            return "Inactive, because crawlmon is not running."
        case Reachability.CHECKING:
            return f"Checking {status.url}…" if status.url else "Starting…"
        case Reachability.REACHABLE:
            checked_time = format_time(status.checked_at or now, now)
            return f"Reachable at {status.url}, checked at {checked_time}. {status.error_message}".rstrip()
        case Reachability.UNREACHABLE:
            return f"Not reachable: {status.error_message}"


def _update_ingress_settings(store: Store, **changes: object) -> None:
    """Apply `changes` and increment `ingress_revision`, which invalidates the published status."""
    with store.write():
        store.key_values.update(
            Settings, ingress_revision=store.key_values.get(Settings).ingress_revision + 1, **changes
        )


def _normalize_ngrok_token(user_input: str) -> str:
    # The ngrok dashboard shows the token inside a shell command, which users paste whole.
    token = re.sub(r"^[\s$]*ngrok\s+(config\s+add-)?authtoken\s+", "", user_input)
    try:
        return normalize_secret(SecretKind.API_KEY, token)
    except CrawlmonError:
        raise CrawlmonError(
            "The authtoken contains a control or non-ASCII character. Copy it again."
        ) from None


def _normalize_listen_host(user_input: str) -> str:
    host = user_input.strip().strip("[]").lower()
    try:
        return host if host == "localhost" else str(ipaddress.ip_address(host))
    except ValueError:
        raise CrawlmonError(
            f"{user_input.strip()!r} is not an IP address. "
            "Use 127.0.0.1 for loopback only, or 0.0.0.0 for all interfaces."
        ) from None
