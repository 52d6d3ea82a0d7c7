from crawlmon.model import JobKind, ProgressUpdate
from tests.support.crawls import add_pages, build_document


def test_earlier_crawls_share_host_or_scope_and_follow_updates(store):
    def add_crawl(job_id, host, started_at, scope=""):
        update = ProgressUpdate(started_at=started_at, scope=scope)
        return add_pages(store, job_id, [build_document(f"https://{host}/")], updates=[update])

    def list_job_ids(**options):
        cache.refresh()
        return [other.job_id for other in cache.iter_earlier_crawls(crawl, [JobKind.CRAWL], **options)]

    cache = store.crawls.create_cache()
    crawl = add_crawl("current", "a.test", 50, "scope")
    add_crawl("both", "a.test", 20, "scope")
    host_crawl = add_crawl("host", "a.test", 30)
    add_crawl("scope", "b.test", 40, "scope")
    add_crawl("unrelated", "b.test", 45)
    add_crawl("later", "a.test", 60)
    assert list_job_ids() == ["scope", "host", "both"]
    assert list_job_ids(same_scope_only=True) == ["scope", "both"]
    add_crawl("later", "a.test", 10)
    with store.write() as transaction:
        transaction.delete_crawl(host_crawl)
    assert list_job_ids() == ["scope", "both", "later"]
