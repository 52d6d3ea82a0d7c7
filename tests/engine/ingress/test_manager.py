import time

from crawlmon.engine.status_publisher import clear_stale_status
from crawlmon.ipc.engine_lock import acquire_engine_lock
from crawlmon.model import EngineStatus, IngressMode, IngressStatus, Reachability
from crawlmon.services import ingress
from crawlmon.simulator import FirecrawlSimulator, SimulatedSite
from tests.support.tunnels import set_ingress_mode, wait_for_ingress_status


def start_engine_behind_proxy(proxy, app, **options):
    app.start_engine(**options)
    proxy.target_url = f"http://127.0.0.1:{app.port}"
    set_ingress_mode(app.store, IngressMode.CUSTOM_URL, public_url=proxy.url)
    return wait_for_ingress_status(app.store, Reachability.REACHABLE)


def test_engine_exposes_nothing_by_default(app, store, cloudflared):
    app.start_engine()
    assert store.key_values.get(IngressStatus) == IngressStatus()
    assert store.key_values.get(EngineStatus).host == "127.0.0.1"
    app.stop_engine()
    assert cloudflared.invocations == []


def test_clock_jump_triggers_endpoint_recheck(app, store, proxy):
    clock_offset_seconds = [0]
    start_engine_behind_proxy(proxy, app, clock=lambda: time.time() + clock_offset_seconds[0])
    proxy.forced_status = 502
    clock_offset_seconds[0] = 3600
    assert "HTTP 502" in wait_for_ingress_status(store, Reachability.UNREACHABLE).error_message


def test_endpoint_loss_triggers_immediate_poll(app, store, proxy):
    provider = app.add_source(FirecrawlSimulator())
    start_engine_behind_proxy(proxy, app)
    job = provider.start_job(SimulatedSite(10), pause_after=3)
    app.attach_job(job)
    crawl = app.wait_for_crawl(job, lambda crawl: crawl.page_count == 3 and crawl.poll_state.last_poll_at)
    with store.write() as transaction:
        transaction.find_crawl(crawl.id).poll_state.next_poll_at = time.time() + 3600
    job.run_to_completion()
    set_ingress_mode(store, IngressMode.POLLING)
    assert app.wait_until_reconciled(job).page_count == 10


def test_status_ignores_previous_engine_and_revision(app, store, proxy):
    reachable_status = start_engine_behind_proxy(proxy, app)
    app.stop_engine()
    assert store.key_values.get(IngressStatus) == IngressStatus()

    store.key_values.put(reachable_status)  # Simulates the status left by a killed engine.
    assert ingress.get_status(store).reachability is Reachability.OFF
    with acquire_engine_lock(store.data_directory):
        clear_stale_status(store)
        assert ingress.get_status(store) == reachable_status
        ingress.request_recheck(store)
        assert ingress.get_status(store) == IngressStatus(reachability=Reachability.CHECKING)
    clear_stale_status(store)
    assert store.key_values.get(IngressStatus) == IngressStatus()
