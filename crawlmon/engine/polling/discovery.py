"""Periodic discovery of jobs that were started outside crawlmon."""

import asyncio
import logging
import random
from functools import partial

from crawlmon.engine.source_registry import ActiveSource
from crawlmon.model import PollErrorCode, ProviderError
from crawlmon.providers.capabilities import SupportsDiscovery
from crawlmon.services.crawls import save_discovery_result
from crawlmon.store.errors import StoreError
from crawlmon.store.group_commit import GroupCommitWriter

log = logging.getLogger(__name__)

_DISCOVERY_INTERVAL_SECONDS = 60.0


async def run_discovery_loop(writer: GroupCommitWriter, active_source: ActiveSource) -> None:
    """Discover the jobs of `active_source` until cancelled.

    A rejected API key is logged once, because the source may have no crawl to report it on. Other errors are
    suppressed: polling reports them on the source's crawls.
    """
    is_key_error_logged = False
    while active_source.client and isinstance(active_source.provider, SupportsDiscovery):
        try:
            discovery_result = await active_source.provider.discover_jobs(active_source.client)
            if discovery_result.jobs or discovery_result.undelivered_webhooks:
                await writer.submit_write(
                    partial(save_discovery_result, active_source.source, discovery_result)
                )
        except ProviderError as error:
            if error.error_code is PollErrorCode.INVALID_API_KEY and not is_key_error_logged:
                is_key_error_logged = True
                log.warning("Source %s cannot discover jobs. %s", active_source.source.name, error)
        except StoreError:
            pass  # GroupCommitWriter logs it.
        await asyncio.sleep(_DISCOVERY_INTERVAL_SECONDS * random.uniform(0.9, 1.1))
