"""Sites and their runs. Modify them inside `Store.write`, after reading them in that transaction."""

import apsw
import msgspec

from crawlmon.model import CrawlmonError
from crawlmon.model.site import RunStatus, Site, SiteRun
from crawlmon.store.database import fetch_rows, fetch_value

_NEXT_VERSION_SQL = "(SELECT coalesce(max(version), 0) + 1 FROM sites)"

_decode_site = msgspec.json.Decoder(Site).decode
_decode_run = msgspec.json.Decoder(SiteRun).decode


class SiteRepository:
    def __init__(self, db: apsw.Connection) -> None:
        self._db = db

    def list_all(self) -> list[Site]:
        """Return the sites in order of name."""
        return self._select_sites("1 ORDER BY name")

    def get_by_id(self, site_id: int) -> Site | None:
        return next(iter(self._select_sites("id = ?", site_id)), None)

    def require_by_id(self, site_id: int) -> Site:
        if site := self.get_by_id(site_id):
            return site
        raise CrawlmonError("The site was removed.")

    def find_by_name(self, name: str) -> Site | None:
        """The comparison ignores the case of ASCII letters."""
        return next(iter(self._select_sites("name = ?", name.strip())), None)

    def get_by_name(self, name: str) -> Site:
        if site := self.find_by_name(name):
            return site
        raise CrawlmonError(f"There is no site named {name[:200]!r}. `crawlmon site list` lists them.")

    def get_version(self) -> tuple[int, int, int]:
        """Return a value that differs after any change of a site or a run."""
        query = "SELECT coalesce(max(version), 0), coalesce(max(id), 0), count(*) FROM sites"
        version: tuple[int, int, int] = fetch_value(self._db, query)
        return version

    def list_due_ids(self, now: float) -> list[int]:
        """Return the sites whose `next_run_at` has passed, most overdue first."""
        query = "SELECT id FROM sites WHERE next_run_at <= ? ORDER BY next_run_at"
        return [site_id for (site_id,) in fetch_rows(self._db, query, now)]

    def save(self, site: Site) -> None:
        self._db.execute(
            f"INSERT INTO sites VALUES (?1, ?2, ?3, {_NEXT_VERSION_SQL}, ?4) ON CONFLICT (id) "
            "DO UPDATE SET name = ?2, next_run_at = ?3, version = excluded.version, state = ?4",
            (site.id, site.name, site.next_run_at, msgspec.json.encode(site).decode()),
        )

    def get_next_id(self) -> int:
        return int(fetch_value(self._db, "SELECT seq FROM sqlite_sequence WHERE name = 'sites'") or 0) + 1

    def delete(self, site_id: int) -> None:
        """Delete the site, and its rows in every table that has a `site_id` column."""
        query = (
            "SELECT tables.name FROM sqlite_schema AS tables, pragma_table_info(tables.name) AS columns "
            "WHERE tables.type = 'table' AND columns.name = 'site_id'"
        )
        for (table,) in fetch_rows(self._db, query):
            self._db.execute(f"DELETE FROM {table} WHERE site_id = ?", (site_id,))
        self._db.execute("DELETE FROM sites WHERE id = ?", (site_id,))

    def get_run(self, run_id: int | None) -> SiteRun | None:
        return next(iter(self._select_runs("id = ?", run_id)), None)

    def list_runs(self, site_id: int, limit: int = -1) -> list[SiteRun]:
        """Return the runs of the site, newest first. A negative `limit` returns all."""
        return self._select_runs("site_id = ? ORDER BY id DESC LIMIT ?", site_id, limit)

    def list_stored_runs(self, site_id: int) -> list[SiteRun]:
        """Return the runs whose crawl exists, newest first."""
        condition = (
            "site_id = ? AND (SELECT job_id FROM crawls WHERE crawls.id = site_runs.state ->> 'crawl_id') "
            "NOT NULL ORDER BY id DESC"
        )
        return self._select_runs(condition, site_id)

    def get_last_run(self, site_id: int, status: RunStatus | None = None) -> SiteRun | None:
        condition = "site_id = ?1 AND (?2 ISNULL OR state ->> 'status' = ?2) ORDER BY id DESC LIMIT 1"
        return next(iter(self._select_runs(condition, site_id, status)), None)

    def find_run_by_revision(self, site_id: int, revision: int) -> SiteRun | None:
        """Return the accepted run that created `revision`."""
        condition = "site_id = ? AND state ->> 'revision' = ? ORDER BY id LIMIT 1"
        return next(iter(self._select_runs(condition, site_id, revision)), None)

    def list_active_runs(self) -> list[SiteRun]:
        return self._select_runs("is_active")

    def sum_credits(self, site_id: int, started_since: float) -> int:
        query = (
            "SELECT sum(state ->> 'credits_used') FROM site_runs "
            "WHERE site_id = ? AND state ->> 'started_at' >= ?"
        )
        return fetch_value(self._db, query, site_id, started_since) or 0

    def save_run(self, run: SiteRun) -> None:
        """Insert or update `run`. Sets `run.id` if it is new."""
        if not run.id:
            self._db.execute("INSERT INTO site_runs VALUES (NULL, ?, 0, '')", (run.site_id,))
            run.id = self._db.last_insert_rowid()
        self._db.execute(
            "UPDATE site_runs SET is_active = ?, state = ? WHERE id = ?;"
            f"UPDATE sites SET version = {_NEXT_VERSION_SQL} WHERE id = ?",
            (run.status.is_active, msgspec.json.encode(run).decode(), run.id, run.site_id),
        )

    def _select_sites(self, condition: str, *parameters: apsw.SQLiteValue) -> list[Site]:
        rows = fetch_rows(self._db, f"SELECT state FROM sites WHERE {condition}", *parameters)
        return [_decode_site(state) for (state,) in rows]

    def _select_runs(self, condition: str, *parameters: apsw.SQLiteValue) -> list[SiteRun]:
        rows = fetch_rows(self._db, f"SELECT state FROM site_runs WHERE {condition}", *parameters)
        return [_decode_run(state) for (state,) in rows]
