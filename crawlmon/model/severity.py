"""The severity of a status or message. The GUI maps each value to a color."""

from enum import StrEnum


class Severity(StrEnum):
    ACTIVE = "active"
    GOOD = "good"
    WARNING = "warning"
    BAD = "bad"
