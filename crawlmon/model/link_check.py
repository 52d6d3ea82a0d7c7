"""The outcome of checking a crawl's links."""

from msgspec import Struct


class LinkCheckReport(Struct, frozen=True):
    ok_count: int
    broken_count: int
    unverified_count: int

    @property
    def message(self) -> str:
        if not (self.ok_count or self.broken_count or self.unverified_count):
            return "No link target needed a check."
        return (
            f"Link targets: {self.ok_count:,} ok, {self.broken_count:,} broken, "
            f"{self.unverified_count:,} could not be checked."
        )
