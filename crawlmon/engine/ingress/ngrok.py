"""An ngrok endpoint, through its SDK. Runs in the tunnel process."""

import asyncio
import threading
from collections.abc import Callable

from crawlmon.engine.ingress.messages import TunnelConfig, TunnelStatus
from crawlmon.utils.async_tasks import run_in_thread

_CONNECT_TIMEOUT_SECONDS = 30.0


def run_tunnel(
    config: TunnelConfig, on_status: Callable[[TunnelStatus], object], stop_event: threading.Event
) -> None:
    """Forward requests until the endpoint fails or `stop_event` is set, reporting to `on_status`."""
    try:
        asyncio.run(_forward_requests(config, on_status, stop_event))
    except ValueError as error:  # The SDK's only exception type. `args`: operation, cause, optional code.
        message = " ".join(" ".join(map(str, error.args[1:] or error.args)).split())
        # ngrok includes a rejected token in its message.
        on_status(TunnelStatus(error_message=f"ngrok error: {message.replace(config.token, '•••')[:400]}"))
    except TimeoutError:
        on_status(TunnelStatus(error_message=f"ngrok did not respond within {_CONNECT_TIMEOUT_SECONDS:g} s."))


async def _forward_requests(
    config: TunnelConfig, on_status: Callable[[TunnelStatus], object], stop_event: threading.Event
) -> None:
    import ngrok

    def on_disconnection(_server: str, _error: str) -> None:
        # The SDK does not signal a reconnect, so exit; the engine restarts the tunnel and probes it.
        on_status(TunnelStatus(error_message="ngrok lost its connection."))
        stop_event.set()

    async with asyncio.timeout(_CONNECT_TIMEOUT_SECONDS):
        builder = ngrok.SessionBuilder().authtoken(config.token).handle_disconnection(on_disconnection)
        session = await builder.connect()
        endpoint = session.http_endpoint()
        if config.domain:
            endpoint.domain(config.domain)
        listener = await endpoint.listen_and_forward(config.target_url)
    on_status(TunnelStatus(listener.url()))
    await run_in_thread(stop_event.wait)
