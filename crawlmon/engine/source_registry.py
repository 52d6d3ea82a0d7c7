"""The engine's active sources, each with its provider, secrets and API client."""

import asyncio
from collections.abc import Callable
from functools import partial

from crawlmon.model import Delivery, Secrets, Source, WebhookEvent
from crawlmon.providers import PROVIDERS
from crawlmon.providers.base import ProviderClient
from crawlmon.providers.capabilities import RunsLocally, SupportsWebhooks
from crawlmon.providers.signatures import SecretUnavailableError, VerificationError
from crawlmon.services.sources import open_client
from crawlmon.store import Store
from crawlmon.system.secret_store import KeyringLockedError, SecretStore
from crawlmon.utils.async_tasks import TaskSet, run_in_thread
from crawlmon.utils.backoff import compute_backoff_seconds
from crawlmon.utils.lenient_json import parse_with_repair

_KEYRING_TIMEOUT_SECONDS = 2.0
_MAX_KEYRING_RETRY_DELAY_SECONDS = 120
_KEYRING_CHECK_INTERVAL_SECONDS = 15.0


class ActiveSource:
    """One revision of a source. SourceRegistry replaces the instance when the source changes."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.provider = PROVIDERS[source.provider]
        self.secrets = Secrets()
        self.client: ProviderClient | None = None  # None until the secrets are loaded.
        self.keyring_error = "The keyring has not responded yet. It may be locked."
        self.secrets_load_attempted = asyncio.Event()

    def authenticate_delivery(self, delivery: Delivery) -> None:
        """Raise VerificationError unless `delivery` matches the current or an unexpired previous secret."""
        if self.client is None:
            raise SecretUnavailableError(self.keyring_error)
        try:
            self._get_webhook_provider().verify_delivery(delivery, self.secrets)
        except VerificationError as error:
            if delivery.received_at > (self.source.old_secret_expires_at or 0):
                raise
            try:
                self._get_webhook_provider().verify_delivery(delivery, self.secrets.get_previous_secrets())
            except VerificationError:
                raise error from None

    def parse_delivery(self, delivery: Delivery) -> WebhookEvent:
        """Parse an authentic `delivery`, or raise one of `JSON_ERRORS`."""
        provider = self._get_webhook_provider()
        return parse_with_repair(lambda body: provider.parse_delivery(body, delivery.headers), delivery.body)

    def _get_webhook_provider(self) -> SupportsWebhooks:
        if not isinstance(self.provider, SupportsWebhooks):
            raise VerificationError(f"{self.provider.title} sends no webhooks.")
        return self.provider


class SourceRegistry:
    def __init__(
        self, store: Store, secret_store: SecretStore, on_ready: Callable[[ActiveSource], object]
    ) -> None:
        self.by_name: dict[str, ActiveSource] = {}
        self._store = store
        self._secret_store = secret_store
        self._on_ready = on_ready
        self._tasks = TaskSet()
        self._source_tasks: dict[str, asyncio.Task[None]] = {}

    @property
    def keyring_error(self) -> str:
        locked_sources = (
            active_source
            for active_source in self.by_name.values()
            if active_source.client is None and active_source.secrets_load_attempted.is_set()
        )
        return next((active_source.keyring_error for active_source in locked_sources), "")

    def refresh(self) -> None:
        stored_sources = {source.name: source for source in self._store.sources.list_available()}
        for name, active_source in list(self.by_name.items()):
            if active_source.source != stored_sources.get(name):
                self.invalidate_source(name)
        for name in stored_sources.keys() - self.by_name.keys():
            active_source = self.by_name[name] = ActiveSource(stored_sources[name])
            self._source_tasks[name] = self._tasks.start(f"source {name}", self._run_source(active_source))

    def invalidate_source(self, name: str) -> None:
        """Drop the source `name` and its cached secrets. The next `refresh` reloads them."""
        if self.by_name.pop(name, None):
            self._source_tasks.pop(name).cancel()

    def find_source(self, name: str) -> ActiveSource | None:
        """Return the source `name`, refreshing from the store on a cache miss."""
        if name not in self.by_name:
            self.refresh()
        return self.by_name.get(name)

    async def load_current_source(self, name: str) -> ActiveSource | None:
        """Refresh from the store, and return the source `name` once its keyring read ends or times out."""
        self.refresh()
        if active_source := self.by_name.get(name):
            await active_source.secrets_load_attempted.wait()
        return active_source

    async def close(self) -> None:
        await self._tasks.close()

    async def _run_source(self, active_source: ActiveSource) -> None:
        """Load the secrets of `active_source`, and keep its API client open until cancelled."""
        timer = asyncio.get_running_loop().call_later(
            _KEYRING_TIMEOUT_SECONDS, active_source.secrets_load_attempted.set
        )
        try:
            is_keyring_missing = False
            if active_source.provider.secret_fields:
                is_keyring_missing = not await run_in_thread(self._secret_store.has_keyring)
                active_source.secrets = await self._read_secrets(active_source)
            async with open_client(active_source.source, active_source.secrets) as active_source.client:
                if isinstance(active_source.provider, RunsLocally):
                    active_source.provider.set_secret_store(active_source.client, self._secret_store)
                active_source.secrets_load_attempted.set()
                self._on_ready(active_source)
                if active_source.secrets == Secrets() and is_keyring_missing:
                    await self._reload_when_keyring_available(active_source)
                await asyncio.Event().wait()
        finally:
            timer.cancel()
            active_source.secrets_load_attempted.set()

    async def _reload_when_keyring_available(self, active_source: ActiveSource) -> None:
        while True:
            await asyncio.sleep(_KEYRING_CHECK_INTERVAL_SECONDS)
            if await run_in_thread(self._secret_store.has_keyring):
                self.invalidate_source(active_source.source.name)
                self.refresh()
                return

    async def _read_secrets(self, active_source: ActiveSource) -> Secrets:
        retry_index = 0
        while True:
            try:
                return await run_in_thread(partial(self._secret_store.read, active_source.source.name))
            except KeyringLockedError as error:
                active_source.keyring_error = str(error)
                active_source.secrets_load_attempted.set()
            # Back off, because each attempt may show an unlock prompt.
            await asyncio.sleep(compute_backoff_seconds(retry_index, 2.0, _MAX_KEYRING_RETRY_DELAY_SECONDS))
            retry_index += 1
