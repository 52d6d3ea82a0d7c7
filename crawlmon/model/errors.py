from crawlmon.model.poll_state import PollErrorCode


class CrawlmonError(Exception):
    """An error with a user-facing message, which states the cause and contains no secret."""


class ProviderError(CrawlmonError):
    def __init__(
        self,
        error_code: PollErrorCode,
        message: str,
        *,
        response_excerpt: str = "",
        status_code: int | None = None,
        server_message: str = "",
        is_route_missing: bool = False,
        is_transient: bool = False,
        may_have_succeeded: bool = False,
    ) -> None:
        super().__init__(message)
        self.error_code = error_code
        self.response_excerpt = response_excerpt
        self.status_code = status_code
        self.server_message = server_message  # From the error response, with secrets redacted.
        self.is_route_missing = is_route_missing  # A 404 for the route itself says nothing about the job.
        self.is_transient = is_transient  # An immediate retry may succeed.
        self.may_have_succeeded = may_have_succeeded
