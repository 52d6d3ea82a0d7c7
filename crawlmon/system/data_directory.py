"""The data directory and the paths of its files."""

import os
from dataclasses import dataclass
from pathlib import Path

import platformdirs


@dataclass(frozen=True)
class DataDirectory:
    path: Path

    @classmethod
    def from_environment(cls) -> DataDirectory:
        configured_path = os.environ.get("CRAWLMON_HOME", "").strip()
        path = (
            Path(configured_path)
            if configured_path
            else platformdirs.user_data_path("crawlmon", appauthor=False)
        )
        return cls(path.expanduser().resolve())

    @property
    def store_path(self) -> Path:
        return self.path / "store.db"

    @property
    def index_path(self) -> Path:
        return self.path / "index.db"

    @property
    def engine_lock_path(self) -> Path:
        return self.path / "engine.lock"

    @property
    def engine_error_path(self) -> Path:
        return self.path / "engine.error"

    @property
    def log_directory(self) -> Path:
        return self.path / "logs"

    def create_private_file(self, path: Path) -> Path:
        """Create `path` with mode 0600 unless it exists, and return it."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(mode=0o700, exist_ok=True)
        # Opening and closing an existing database file would release this process's POSIX locks on it.
        if not path.exists():
            path.touch(mode=0o600)
        return path
