"""crawlmon way-in."""

import asyncio
import time

import click

from crawlmon.cli.json_output import serialize_ingress_status
from crawlmon.cli.output import json_option, open_store, print_json, print_line, print_stderr
from crawlmon.cli.prompts import read_secret
from crawlmon.ipc.engine_lock import is_engine_running
from crawlmon.model import CrawlmonError, IngressMode, Reachability, Settings
from crawlmon.services import ingress
from crawlmon.services.context import create_context
from crawlmon.store import Store
from crawlmon.system.secret_store import SecretStore

_CHECK_TIMEOUT_SECONDS = 150.0


@click.group("way-in", invoke_without_command=True)
@json_option
@click.pass_context
def ingress_group(ctx: click.Context, as_json: bool) -> None:
    """Show or select the webhook endpoint.

    If the engine is running, the selected endpoint is checked end to end. Exits with 1 if it is unreachable.
    """
    if ctx.invoked_subcommand:
        return
    store = open_store()
    if as_json:
        print_json(
            serialize_ingress_status(store.key_values.get(Settings).ingress_mode, ingress.get_status(store))
        )
    else:
        _print_status(store)


@ingress_group.command("polling")
def select_polling() -> None:
    """Use no public endpoint, and download pages by polling."""
    _select_mode(IngressMode.POLLING)


@ingress_group.command("own-address")
@click.argument("url")
def select_custom_url(url: str) -> None:
    """Use a custom URL: your own proxy or tunnel, or a LAN address."""
    _select_mode(IngressMode.CUSTOM_URL, url)


@ingress_group.command("cloudflared")
def select_cloudflared() -> None:
    """Run a Cloudflare quick tunnel."""
    _select_mode(IngressMode.CLOUDFLARED)


@ingress_group.command("ngrok")
@click.option("--domain", help="A domain of your ngrok account; empty for ngrok's default.")
@click.option("--new-token", is_flag=True, help="Replace the authtoken in the keyring.")
def select_ngrok(domain: str | None, new_token: bool) -> None:
    """Open an ngrok endpoint.

    The authtoken is read from a prompt or standard input, and stored in the keyring. NGROK_AUTHTOKEN
    overrides it.
    """
    store = open_store()
    secret_store = SecretStore(store.data_directory)
    token = ""
    if new_token or not asyncio.run(ingress.has_ngrok_token(secret_store)):
        secret_store.require_keyring(f"Set {ingress.NGROK_TOKEN_VARIABLE}.")
        if not (token := read_secret("ngrok authtoken")).strip():
            raise CrawlmonError("The authtoken is empty. Nothing was changed.")
    asyncio.run(
        ingress.configure_ingress(
            create_context(store), IngressMode.NGROK, ngrok_domain=domain, ngrok_token=token
        )
    )
    _wait_for_check_result(store)


@ingress_group.command("forget-token")
def delete_token() -> None:
    """Stop using ngrok, and delete its authtoken."""
    store = open_store()
    asyncio.run(ingress.delete_ngrok_token(create_context(store)))
    print_line("No ngrok authtoken remains in the keyring.")


@ingress_group.command("check")
def check_reachability() -> None:
    """Check again that the public URL is reachable."""
    store = open_store()
    if not is_engine_running(store.data_directory):
        raise CrawlmonError("crawlmon is not running. Open its window, or run `crawlmon serve`.")
    ingress.request_recheck(store)
    _wait_for_check_result(store)


def _select_mode(mode: IngressMode, public_url: str | None = None) -> None:
    store = open_store()
    asyncio.run(ingress.configure_ingress(create_context(store), mode, public_url=public_url))
    _wait_for_check_result(store)


def _wait_for_check_result(store: Store) -> None:
    if ingress.get_status(store).reachability is Reachability.CHECKING:
        print_stderr("Checking…")
    deadline = time.monotonic() + _CHECK_TIMEOUT_SECONDS
    while ingress.get_status(store).reachability is Reachability.CHECKING and time.monotonic() < deadline:
        time.sleep(0.1)
    if _print_status(store) in (Reachability.CHECKING, Reachability.UNREACHABLE):
        print_stderr("crawlmon will retry, and polls until the endpoint is reachable.")
        raise SystemExit(1)


def _print_status(store: Store) -> Reachability:
    mode = store.key_values.get(Settings).ingress_mode
    status = ingress.get_status(store)
    status_text = ingress.format_status(mode, status, time.time())
    print_line(status_text if mode is IngressMode.POLLING else f"{ingress.MODE_TITLES[mode]}. {status_text}")
    return status.reachability
