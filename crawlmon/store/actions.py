"""The actions of sites, and their logs. Modify an action inside `Store.write`, after reading it there."""

from typing import Any

import apsw
import msgspec

from crawlmon.model.action import Action, ActionAttempt
from crawlmon.store.database import fetch_rows, fetch_value

MAX_LOGGED_ATTEMPTS = 50  # Per action.

_decode_action = msgspec.json.Decoder(Action).decode
_decode_attempt = msgspec.json.Decoder(ActionAttempt).decode


class ActionRepository:
    def __init__(self, db: apsw.Connection) -> None:
        self._db = db

    def list_all(self) -> list[Action]:
        return self._select_actions("1")

    def list_by_site(self, site_id: int) -> list[Action]:
        """Return the actions of the site in the order of their creation, which is the order of execution."""
        return self._select_actions("site_id = ?", site_id)

    def get_by_id(self, action_id: int) -> Action | None:
        return next(iter(self._select_actions("id = ?", action_id)), None)

    def get_version(self) -> tuple[int, int, int]:
        """Return a value that differs after any change of an action."""
        query = "SELECT coalesce(sum(version), 0), coalesce(max(id), 0), count(*) FROM site_actions"
        version: tuple[int, int, int] = fetch_value(self._db, query)
        return version

    def save(self, action: Action) -> None:
        """Insert or update `action`. Sets `action.id` if it is new."""
        if not action.id:
            self._db.execute("INSERT INTO site_actions VALUES (NULL, ?, 0, '')", (action.site_id,))
            action.id = self._db.last_insert_rowid()
        self._db.execute(
            "UPDATE site_actions SET version = version + 1, state = ? WHERE id = ?",
            (msgspec.json.encode(action).decode(), action.id),
        )

    def reset_delivered_revisions(self) -> None:
        """Make the next attempt of every action deliver the whole snapshot."""
        self._db.execute("UPDATE site_actions SET state = json_set(state, '$.delivered_revision', 0)")
        self._db.execute("DELETE FROM action_states")

    def delete(self, action_id: int) -> None:
        for table in ("action_attempts", "action_states"):
            self._db.execute(f"DELETE FROM {table} WHERE action_id = ?", (action_id,))
        self._db.execute("DELETE FROM site_actions WHERE id = ?", (action_id,))

    def read_state[T](self, action_id: int, state_type: type[T]) -> T | None:
        """Return the action's last saved state of `state_type`, a Struct with a tag."""
        query = "SELECT state FROM action_states WHERE action_id = ? AND name = ?"
        encoded = fetch_value(self._db, query, action_id, _get_tag(state_type))
        return None if encoded is None else msgspec.msgpack.decode(encoded, type=state_type)

    def save_state(self, action_id: int, state: msgspec.Struct) -> None:
        """Replace the action's state of that type. Does nothing if the action was removed."""
        self._db.execute(
            "INSERT OR REPLACE INTO action_states SELECT id, ?, site_id, ? FROM site_actions WHERE id = ?",
            (_get_tag(type(state)), msgspec.msgpack.encode(state), action_id),
        )

    def list_attempts(self, action_id: int, limit: int = -1) -> list[ActionAttempt]:
        """Return the logged attempts, newest first. A negative `limit` returns all."""
        query = "SELECT state FROM action_attempts WHERE action_id = ? ORDER BY id DESC LIMIT ?"
        return [_decode_attempt(state) for (state,) in fetch_rows(self._db, query, action_id, limit)]

    def save_attempt(self, action: Action, attempt: ActionAttempt) -> None:
        """Insert or update `attempt`, and delete the oldest ones beyond MAX_LOGGED_ATTEMPTS."""
        if not attempt.id:
            query = "INSERT INTO action_attempts VALUES (NULL, ?, ?, '')"
            self._db.execute(query, (action.site_id, action.id))
            attempt.id = self._db.last_insert_rowid()
            self._db.execute(
                "DELETE FROM action_attempts WHERE id IN "
                "(SELECT id FROM action_attempts WHERE action_id = ? ORDER BY id DESC LIMIT -1 OFFSET ?)",
                (action.id, MAX_LOGGED_ATTEMPTS),
            )
        state = msgspec.json.encode(attempt).decode()
        self._db.execute("UPDATE action_attempts SET state = ? WHERE id = ?", (state, attempt.id))

    def _select_actions(self, condition: str, *parameters: apsw.SQLiteValue) -> list[Action]:
        query = f"SELECT state FROM site_actions WHERE {condition} ORDER BY id"
        return [_decode_action(state) for (state,) in fetch_rows(self._db, query, *parameters)]


def _get_tag(state_type: Any) -> str:
    return str(state_type.__struct_config__.tag)
