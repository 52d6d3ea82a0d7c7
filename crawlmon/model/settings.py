"""User settings and engine status records. Each is one key-value entry in the store."""

from enum import StrEnum
from typing import ClassVar

from msgspec import Struct


class StoredRecord(Struct, frozen=True):
    """A record of which the store holds one instance."""

    storage_key: ClassVar[str]


class IngressMode(StrEnum):
    POLLING = "polling"
    CUSTOM_URL = "own-address"
    CLOUDFLARED = "cloudflared"
    NGROK = "ngrok"


class Settings(StoredRecord, frozen=True, kw_only=True):
    storage_key = "settings"

    host: str = "127.0.0.1"
    port: int = 8787
    ingress_mode: IngressMode = IngressMode.POLLING
    public_url: str = ""
    ngrok_domain: str = ""
    ingress_revision: int = 0  # Incremented to make the engine restart the ingress, as after a token change.
    prevent_sleep: bool = True
    auto_attach_jobs: bool = False
    retention_days: int | None = None


class EngineStatus(StoredRecord, frozen=True, kw_only=True):
    """Valid only while an engine holds the data directory's lock."""

    storage_key = "engine_status"

    host: str = ""
    port: int | None = None  # None if the engine is not listening; `error_message` gives the cause.
    error_message: str = ""
    free_port: int | None = None  # A port to suggest when `Settings.port` is in use.
    keyring_error: str = ""
    is_preventing_sleep: bool = False

    @property
    def local_url(self) -> str | None:
        if self.port is None:
            return None
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"


class Reachability(StrEnum):
    OFF = "off"
    CHECKING = "checking"
    REACHABLE = "reachable"
    UNREACHABLE = "unreachable"


class IngressStatus(StoredRecord, frozen=True, kw_only=True):
    """Valid only while an engine holds the data directory's lock."""

    storage_key = "ingress_status"

    reachability: Reachability = Reachability.OFF
    url: str = ""
    revision: int = 0  # The `Settings.ingress_revision` that this status applies to.
    checked_at: float | None = None
    error_message: str = ""
