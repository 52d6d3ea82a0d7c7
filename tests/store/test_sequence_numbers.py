from itertools import pairwise

from tests.support.crawls import add_reconciled_crawl


def test_skipped_sequence_numbers_span_digit_counts_and_exclude_deleted_crawls(store):
    numbers = [0, 2, 9, 10, 12, 110, 111, 1200, 10**12]
    crawls = [add_reconciled_crawl(store, f"set-{number}", [], sequence_number=number) for number in numbers]
    for unrelated_job_id in ("set-10x", "set-05", "set-1-1", "other-11"):
        add_reconciled_crawl(store, unrelated_job_id, [])
    with store.write() as transaction:
        transaction.delete_crawl(crawls[4])
    assert [store.crawls.get_skipped_sequence_numbers(crawl) for crawl in crawls] == [
        range(0),
        *(range(previous_number + 1, number) for previous_number, number in pairwise(numbers)),
    ]
