"""The callbacks through which a wait reports to its caller."""

import logging
from contextlib import AbstractContextManager, nullcontext

from crawlmon.model import Crawl
from crawlmon.model.action import ActionAttempt
from crawlmon.store import Store
from crawlmon.utils.formatting import strip_control_characters
from crawlmon.utils.progress import ProgressCallback, ignore_progress

logger = logging.getLogger(__name__)


class WaitObserver:
    """Logs warnings and ignores progress. The CLI overrides each method to print."""

    def track_progress(self, description: str) -> AbstractContextManager[ProgressCallback]:
        return nullcontext(ignore_progress)

    def report_warning(self, message: str) -> None:
        logger.warning("%s", strip_control_characters(message))

    def report_polling_start(self, store: Store) -> None:
        """Called when this process starts to poll, because no engine is running."""

    def report_early_warning(self, store: Store, crawl: Crawl) -> None:
        self.report_warning(f"{crawl.qualified_id}: all {crawl.suspect_count:,} pages so far are suspect.")

    def report_attempt(self, attempt: ActionAttempt) -> None:
        if attempt.error_message:
            self.report_warning(f"Action {attempt.action_id} failed: {attempt.error_message}")
