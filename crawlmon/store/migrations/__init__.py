"""Conversion of released store formats to the current one."""

from collections.abc import Callable

import apsw

from crawlmon.store.migrations.format_2 import migrate_to_format_2

type Migration = Callable[[apsw.Connection], None]

# By the format that each migration reads. A migration runs inside one transaction, and never changes once
# the format that it writes has been released.
MIGRATIONS: dict[int, Migration] = {1: migrate_to_format_2}
