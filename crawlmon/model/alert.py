"""Alert channels, and the messages that are sent to them."""

from msgspec import Struct

from crawlmon.model.severity import Severity

MAX_OUTBOX_MESSAGES = 200


class AlertMessage(Struct, frozen=True):
    """`title` and `body` are plain text, and can contain crawled text."""

    title: str
    body: str
    severity: Severity
    created_at: float


class AlertChannel(Struct, kw_only=True):
    """A destination for alerts. Its Apprise URL is a secret, and is not part of this record."""

    name: str
    service_name: str
    created_at: float
    includes_changes: bool = False
    includes_broken_links: bool = False

    open_incidents: dict[str, str] = {}  # The title of each incident that was announced, by incident key.
    summarized_revisions: dict[int, int] = {}  # The last snapshot revision that was summarized, by site id.
    audited_run_ids: dict[int, int] = {}  # The last run whose broken links were reported, by site id.
    outbox: list[AlertMessage] = []  # The undelivered messages, oldest first.
    dropped_count: int = 0  # Messages that were dropped because `outbox` was full.

    last_sent_at: float | None = None
    failure_count: int = 0  # Consecutive failed deliveries.
    error_message: str = ""
    next_attempt_at: float = 0

    def is_delivery_due(self, now: float) -> bool:
        return bool(self.outbox) and self.next_attempt_at <= now

    def enqueue_message(self, message: AlertMessage) -> None:
        self.outbox.append(message)
        if len(self.outbox) > MAX_OUTBOX_MESSAGES:
            del self.outbox[0]
            self.dropped_count += 1

    def record_success(self, now: float) -> None:
        self.last_sent_at = now
        self.clear_failures()

    def clear_failures(self) -> None:
        self.failure_count = 0
        self.error_message = ""
        self.next_attempt_at = 0
