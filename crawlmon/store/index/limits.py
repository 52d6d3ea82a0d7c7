"""Batch sizes and thresholds of the index. They affect cost, not the format of `index.db`."""

from msgspec import Struct


class IndexLimits(Struct, frozen=True, kw_only=True):
    pages_per_batch: int | None = None  # None selects `indexer.PAGES_PER_BATCH`.
    purge_rows_per_batch: int = 5000
    # A sort bucket is split when it reaches twice this many rows. A crawl of that size is `is_large`.
    sort_bucket_rows: int = 4000
    # Inserting one page into a sorted result set costs about as much as sorting this many pages.
    insertion_cost_factor: int = 100
    # Pages that are tested for the first rows of a filter. Testing the text of one takes about 50 µs.
    first_match_candidates: int = 600
    # Scoring takes about 2 µs per match, and BM25 discriminates poorly for a term with this many matches.
    max_ranked_matches: int = 10_000
