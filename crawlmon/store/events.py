"""The log of crawl state changes. The engine and the GUI each read it through an `EventReader`."""

import apsw

from crawlmon.model import CrawlEvent, CrawlState
from crawlmon.store.database import fetch_rows, fetch_value


class EventRepository:
    def __init__(self, db: apsw.Connection) -> None:
        self._db = db

    def append(self, crawl_id: int, state: CrawlState, now: float) -> None:
        self._db.execute("INSERT INTO crawl_events VALUES (NULL, ?, ?, ?)", (crawl_id, state, now))

    def delete_by_crawl(self, crawl_id: int) -> None:
        self._db.execute("DELETE FROM crawl_events WHERE crawl_id = ?", (crawl_id,))

    def list_after(self, event_id: int) -> list[CrawlEvent]:
        rows = fetch_rows(self._db, "SELECT * FROM crawl_events WHERE id > ? ORDER BY id", event_id)
        return [
            CrawlEvent(row_id, crawl_id, CrawlState(state), created_at)
            for row_id, crawl_id, state, created_at in rows
        ]

    def get_last_id(self) -> int:
        return fetch_value(self._db, "SELECT max(id) FROM crawl_events") or 0


class EventReader:
    """Returns each event that is appended after its construction, once."""

    def __init__(self, events: EventRepository) -> None:
        self._events = events
        self._last_id = events.get_last_id()

    def read_new_events(self) -> list[CrawlEvent]:
        if events := self._events.list_after(self._last_id):
            self._last_id = events[-1].id
        return events
