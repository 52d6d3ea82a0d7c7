"""A rotating log file for each process type, readable only by the user."""

import logging
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import override

from crawlmon.system.data_directory import DataDirectory
from crawlmon.utils.formatting import strip_control_characters


class _PlainTextFormatter(logging.Formatter):
    """Keeps untrusted text in a message from forging a log line or controlling a terminal."""

    @override
    def formatMessage(self, record: logging.LogRecord) -> str:
        return strip_control_characters(super().formatMessage(record))

    @override
    def format(self, record: logging.LogRecord) -> str:
        # A traceback follows the message on its own lines.
        return "\n".join(map(strip_control_characters, super().format(record).split("\n")))


def configure_stderr_logging() -> None:
    """Also print log records to stderr. Call after `configure_file_logging`, which sets the levels."""
    handler = logging.StreamHandler()
    handler.setFormatter(_PlainTextFormatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.getLogger().addHandler(handler)


def configure_file_logging(data_directory: DataDirectory, process_name: str) -> Path:
    path = data_directory.create_private_file(data_directory.log_directory / f"{process_name}.log")
    handler = RotatingFileHandler(path, maxBytes=1 << 20, backupCount=3, encoding="utf-8")
    handler.setFormatter(_PlainTextFormatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logging.getLogger().addHandler(handler)
    # Library loggers stay at WARNING: at lower levels they log URLs, which may contain signatures.
    logging.getLogger("crawlmon").setLevel(logging.INFO)
    logging.raiseExceptions = False  # Otherwise a full disk prints a traceback for every log record.
    return path
