"""Monitor long web crawls, verify that no page is missing, and export the pages."""

TYPE_CHECKING = False  # Avoids importing `typing` in every command.
if TYPE_CHECKING:
    from crawlmon.api import Client, CrawlmonError
else:

    def __getattr__(name: str) -> object:
        """Import the API on first use, so that the commands do not load it."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from crawlmon import api

        return getattr(api, name)


__all__ = ["Client", "CrawlmonError"]
