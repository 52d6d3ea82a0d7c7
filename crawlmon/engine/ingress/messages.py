"""Messages between the engine and the tunnel process, each encoded as one line of JSON."""

from msgspec import Struct

from crawlmon.model import IngressMode


class TunnelConfig(Struct, frozen=True):
    ingress_mode: IngressMode
    target_url: str
    domain: str = ""
    token: str = ""
    executable_path: str = ""

    def __repr__(self) -> str:
        return f"TunnelConfig({self.ingress_mode}, …)"  # Omits `token`.


class TunnelStatus(Struct, frozen=True):
    """`url` is set while the tunnel is connected; `error_message` is set after a failure."""

    url: str = ""
    error_message: str = ""
