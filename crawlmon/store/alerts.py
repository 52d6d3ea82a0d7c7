"""Alert channels. Modify one inside `Store.write`, after reading it in that transaction."""

import apsw
import msgspec

from crawlmon.model import CrawlmonError
from crawlmon.model.alert import AlertChannel
from crawlmon.store.database import fetch_rows, fetch_value

_decode_channel = msgspec.json.Decoder(AlertChannel).decode


class AlertChannelRepository:
    def __init__(self, db: apsw.Connection) -> None:
        self._db = db

    def list_all(self) -> list[AlertChannel]:
        rows = fetch_rows(self._db, "SELECT state FROM alert_channels ORDER BY name")
        return [_decode_channel(state) for (state,) in rows]

    def find_by_name(self, name: str) -> AlertChannel | None:
        state = fetch_value(self._db, "SELECT state FROM alert_channels WHERE name = ?", name.strip().lower())
        return _decode_channel(state) if state else None

    def get_by_name(self, name: str) -> AlertChannel:
        if channel := self.find_by_name(name):
            return channel
        raise CrawlmonError(f"There is no alert named {name[:200]!r}. `crawlmon alert list` lists them.")

    def save(self, channel: AlertChannel) -> None:
        state = msgspec.json.encode(channel).decode()
        self._db.execute("REPLACE INTO alert_channels VALUES (?, ?)", (channel.name, state))

    def delete(self, name: str) -> None:
        self._db.execute("DELETE FROM alert_channels WHERE name = ?", (name,))
