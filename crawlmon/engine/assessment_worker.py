"""The maintenance task that keeps every crawl's verdicts up to date."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

from crawlmon.analysis.assessment import CrawlAssessor
from crawlmon.model import Crawl
from crawlmon.store import Store
from crawlmon.store.errors import CrawlDeletedError

# Classification covers the whole crawl, so a running crawl repeats it only after it has grown by this
# factor, or after this delay.
_GROWTH_FACTOR = 1.25
_MAX_DELAY_SECONDS = 10.0
_MAX_LISTED_CRAWLS = 100  # Makes the cost of a maintenance step independent of the crawl count.


class AssessmentWorker:
    def __init__(
        self,
        store: Store,
        run_low_priority: Callable[[Callable[[], Any]], Any],
        clock: Callable[[], float],
    ) -> None:
        self._store = store
        self._run_low_priority = run_low_priority
        self._clock = clock
        self._crawl_cache = store.crawls.create_cache()
        self._unassessed_crawls: dict[int, Crawl] = {}  # In order of their last change.
        # Separate, because a CrawlAssessor's `refresh` would consume the changes of `_crawl_cache`.
        self._assessor_cache = store.crawls.create_cache()
        # The assessor of each unfinished crawl, and the time at which it last saved verdicts.
        self._assessors: dict[int, CrawlAssessor] = {}
        self._saved_at: dict[int, float] = {}

    def list_due_crawls(self) -> list[Crawl]:
        """Return the most recently changed crawls to assess, in ascending order of their unread pages."""
        crawls = self._crawl_cache.crawls
        for crawl_id in self._crawl_cache.refresh():
            self._unassessed_crawls.pop(crawl_id, None)
            if crawl_id in crawls and not crawls[crawl_id].is_assessed:
                self._unassessed_crawls[crawl_id] = crawls[crawl_id]
        for crawl_id in list(self._assessors):
            if crawl_id not in crawls or crawls[crawl_id].health is not None:
                del self._assessors[crawl_id]
                self._saved_at.pop(crawl_id, None)
        due_crawls = filter(self._is_due, reversed(self._unassessed_crawls.values()))
        return sorted(islice(due_crawls, _MAX_LISTED_CRAWLS), key=self._count_unread_pages)

    def assess_batch(self, crawl: Crawl) -> bool:
        """Read the next batch of `crawl`, and save its verdicts if no page is left."""
        if (assessor := self._assessors.get(crawl.id)) is None:
            assessor = self._assessors[crawl.id] = CrawlAssessor(self._store, self._assessor_cache)
        with suppress(CrawlDeletedError):
            self._run_low_priority(partial(assessor.read_batch, crawl))
            if assessor.page_count == crawl.page_count:
                self._run_low_priority(partial(assessor.classify_pages, crawl))
                assessor.save_verdicts(crawl)
                self._saved_at[crawl.id] = self._clock()
        return True

    def _is_due(self, crawl: Crawl) -> bool:
        return (
            crawl.is_download_finished
            or crawl.page_count >= _GROWTH_FACTOR * crawl.assessment.page_count
            or self._clock() - self._saved_at.get(crawl.id, -_MAX_DELAY_SECONDS) >= _MAX_DELAY_SECONDS
        )

    def _count_unread_pages(self, crawl: Crawl) -> int:
        assessor = self._assessors.get(crawl.id)
        return crawl.page_count - (assessor.page_count if assessor else 0)
