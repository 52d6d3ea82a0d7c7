"""Configured sources. Their secrets are stored in the keyring, not in `store.db`."""

import json
from pathlib import Path

import apsw

from crawlmon.model import BUILTIN_NAME, CrawlmonError, Source
from crawlmon.store.database import fetch_rows, fetch_value, write_transaction


class SourceRepository:
    def __init__(self, db: apsw.Connection) -> None:
        self._db = db

    def list_all(self) -> list[Source]:
        query = (
            "SELECT name, provider, api_url, revision, old_secret_expires_at, options "
            "FROM sources WHERE active"
        )
        return [
            Source(name, provider, api_url, revision, old_secret_expires_at, json.loads(options))
            for name, provider, api_url, revision, old_secret_expires_at, options in fetch_rows(
                self._db, query
            )
        ]

    def list_available(self) -> list[Source]:
        """Return the configured sources, followed by the built-in crawler unless one of them has its name."""
        sources = self.list_all()
        if all(source.name != BUILTIN_NAME for source in sources):
            options = {"data_directory": str(Path(self._db.filename).parent)}
            sources.append(Source(BUILTIN_NAME, BUILTIN_NAME, options=options))
        return sources

    def get_by_name(self, name: str) -> Source:
        sources_by_name = {source.name: source for source in self.list_available()}
        if source := sources_by_name.get(name.strip().lower()):
            return source
        raise CrawlmonError(
            f"There is no source named {name!r}. The sources are: {', '.join(sources_by_name)}."
        )

    def get_provider_name(self, name: str) -> str:
        """Return the provider of the source `name`, even if the source has been removed."""
        return str(fetch_value(self._db, "SELECT provider FROM sources WHERE name = ?", name))

    def check_name_available(self, source: Source) -> None:
        """Raise CrawlmonError if `source.name` is in use.

        The name of a removed source can be reused, unless crawls of another provider are stored under it.
        """
        provider, is_active, has_crawls = fetch_value(
            self._db,
            "SELECT provider, active, EXISTS (SELECT 1 FROM crawls WHERE source = name AND state NOT NULL) "
            "FROM sources WHERE name = ?",
            source.name,
        ) or (None, False, False)
        if is_active:
            raise CrawlmonError(f"There is already a source named {source.name!r}.")
        for existing_source in self.list_all():
            if existing_source.name.replace("-", "_") == source.name.replace("-", "_"):
                raise CrawlmonError(
                    f"{source.name!r} is too similar to {existing_source.name!r}: both would use the same "
                    "environment variables. Choose another name."
                )
        if has_crawls and provider != source.provider:
            raise CrawlmonError(
                f"Crawls from {provider} are stored under the name {source.name!r}. Choose another name."
            )

    def add(self, source: Source) -> None:
        with write_transaction(self._db):
            self.check_name_available(source)
            self._db.execute(
                "INSERT INTO sources VALUES (?1, ?2, ?3, 1, NULL, 1, ?4) ON CONFLICT DO UPDATE SET "
                "provider = ?2, api_url = ?3, options = ?4, revision = revision + 1, "
                "old_secret_expires_at = NULL, active = 1",
                (source.name, source.provider, source.api_url, json.dumps(source.options)),
            )

    def update(self, source: Source) -> None:
        """Save `source` and increment its `revision`, which makes the engine reload its secrets."""
        self._db.execute(
            "UPDATE sources SET api_url = ?, options = ?, old_secret_expires_at = ?, revision = revision + 1 "
            "WHERE name = ?",
            (source.api_url, json.dumps(source.options), source.old_secret_expires_at, source.name),
        )

    def remove(self, name: str) -> None:
        """Deactivate the source `name`, which stops its webhooks and polling. Its crawls are retained."""
        self._db.execute("UPDATE sources SET active = 0 WHERE name = ?", (name,))
