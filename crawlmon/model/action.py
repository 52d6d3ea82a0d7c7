"""The actions that deliver a site's snapshot, and the log of their attempts."""

from enum import StrEnum

from msgspec import Struct

from crawlmon.model.site import Site

DEFAULT_TIMEOUT_SECONDS = 600
DEFAULT_VECTOR_TIMEOUT_SECONDS = 6 * 3600  # A first sync embeds the whole site.


class _Target(Struct, frozen=True, kw_only=True, tag_field="kind"):
    format_name: str
    clean_text: bool = False
    chunk_size: int | None = None


class ExportTarget(_Target, frozen=True, tag="export"):
    """Replaces `output` with the whole snapshot."""

    output: str  # An absolute path.


class CommandTarget(_Target, frozen=True, tag="command"):
    """Runs a program, which receives the changes since the last successful attempt."""

    arguments: tuple[str, ...]  # The first is the absolute path of the program.
    working_directory: str


class VectorStoreKind(StrEnum):
    QDRANT = "qdrant"
    CHROMA = "chroma"

    @property
    def label(self) -> str:
        return self.capitalize()


class Endpoint(Struct, frozen=True):
    """An HTTP API, and the location of its key. Without `key_entry` or `key_variable`, no key is sent."""

    url: str = ""
    key_entry: str = ""  # The name of a keyring entry.
    key_variable: str = ""  # The name of an environment variable.


class EmbeddingSettings(Struct, frozen=True):
    endpoint: Endpoint = Endpoint()
    model: str = ""
    dimensions: int | None = None  # None selects the model's own.


class VectorTarget(_Target, frozen=True, kw_only=True, tag="vector"):
    """Keeps the snapshot's chunks in a collection."""

    format_name: str = "chunks"
    store_kind: VectorStoreKind
    endpoint: Endpoint = Endpoint()
    path: str = ""  # In place of `endpoint`: the absolute directory of Qdrant's local mode.
    collection: str = ""
    embedding: EmbeddingSettings = EmbeddingSettings()
    assume_same_model: bool = False  # Do not compare the model with the points of another program.

    @property
    def location(self) -> str:
        return self.path or self.endpoint.url

    @property
    def key_entries(self) -> set[str]:
        return {self.endpoint.key_entry, self.embedding.endpoint.key_entry} - {""}


type ActionTarget = ExportTarget | CommandTarget | VectorTarget


class Action(Struct, kw_only=True):
    id: int = 0  # Assigned when the action is first saved.
    site_id: int
    target: ActionTarget
    timeout_seconds: int = DEFAULT_TIMEOUT_SECONDS

    delivered_revision: int = 0
    is_unfinished: bool = False  # An attempt has started since the last success.
    failure_count: int = 0  # Consecutive failed attempts.
    error_message: str = ""
    next_attempt_at: float = 0
    # The `Site.updated_at` of the last attempt. Unlike the revision, it changes with every accepted run.
    attempted_update_time: float | None = None

    def get_due_time(self, site: Site) -> float | None:
        """Return when to start the next attempt, or None if there is nothing to deliver.

        An accepted run ends the backoff.
        """
        if site.updated_at is None:
            return None
        if site.updated_at != self.attempted_update_time:
            return 0
        return self.next_attempt_at if self.is_unfinished else None


class ActionAttempt(Struct, kw_only=True):
    id: int = 0  # Assigned when the attempt is first saved.
    action_id: int
    started_at: float
    finished_at: float | None = None  # None while it runs, and if it was interrupted.
    summary: str = ""  # What was delivered.
    error_message: str = ""
    output: str = ""  # The end of a command's standard output and standard error.


class DeliveryResult(Struct, frozen=True, kw_only=True):
    revision: int = 0  # The snapshot revision that was delivered, unless `error_message` is set.
    summary: str = ""
    error_message: str = ""
    output: str = ""
