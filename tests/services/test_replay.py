import asyncio

from crawlmon.model import Delivery, DeliveryStatus
from crawlmon.services.context import AppContext
from crawlmon.services.replay import replay_deliveries
from crawlmon.store.deliveries import DeliveryFilter
from crawlmon.system.secret_store import SecretStore
from tests.support.crawls import SOURCE
from tests.support.proxy import FakeProxy


def test_replay_bypasses_system_proxy_for_loopback_url(store, data_directory, monkeypatch):
    store.sources.add(SOURCE)
    store.deliveries.append(SOURCE.name, Delivery({}, b"{}", 0), DeliveryStatus.ACCEPTED)
    rows = store.deliveries.list_recent(DeliveryFilter(), limit=1)

    async def collect_messages(url):
        return [
            result.message
            async for result in replay_deliveries(
                AppContext(store, SecretStore(data_directory)), rows, url, "for-tests"
            )
        ]

    with FakeProxy() as handler, FakeProxy() as proxy:
        handler.forced_status = 204
        proxy.forced_status = 502
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        assert asyncio.run(collect_messages(handler.url)) == ["HTTP 204"]
