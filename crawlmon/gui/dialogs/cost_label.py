"""The label that states what a crawl request costs, and how its pages arrive."""

from PySide6.QtCore import Signal

from crawlmon.gui.widgets import (
    PlainTextLabel,
    set_style_role,
)
from crawlmon.gui.workspace import Workspace
from crawlmon.model import CrawlRequest, Severity, Source
from crawlmon.providers.capabilities import ChargesCredits, RunsLocally, has_page_webhooks
from crawlmon.services import request_summary
from crawlmon.services.crawl_requests import get_starting_provider
from crawlmon.services.webhooks import get_webhook_endpoint


class CostLabel(PlainTextLabel):
    balance_loaded = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(role="muted", wrap=True)
        self._workspace = workspace
        self._balances: dict[str, int | None] = {}  # By source name, once its lookup has ended.

    def needs_balance(self, source: Source) -> bool:
        return isinstance(get_starting_provider(source), ChargesCredits) and source.name not in self._balances

    async def load_balance(self, source: Source) -> None:
        await self._workspace.preload_http_client()
        self._balances[source.name] = await request_summary.fetch_credit_balance(
            self._workspace.context, source
        )
        self.balance_loaded.emit()

    def show_cost(self, source: Source, request: CrawlRequest | None) -> None:
        """`request` is None while the form is invalid."""
        provider = get_starting_provider(source)
        balance = self._balances.get(source.name)
        estimate = request_summary.estimate_credits(source, request) if request else None
        if isinstance(provider, RunsLocally):
            text = "The crawl runs on this computer while crawlmon is open, and costs nothing."
        else:
            if estimate is None:
                text = f"{provider.title} may charge for this crawl, depending on your plan."
                text += "" if balance is None else f" Balance: {balance:,}."
            else:
                text = request_summary.describe_cost(estimate, balance)
            if (
                has_page_webhooks(provider)
                and not get_webhook_endpoint(self._workspace.store, source).unreachable_reason
            ):
                text += " Pages arrive by webhook, and polling recovers missed ones."
            else:
                text += " crawlmon polls for the pages."
        self.setText(text)
        is_unaffordable = estimate is not None and balance is not None and estimate > balance
        set_style_role(self, Severity.WARNING if is_unaffordable else "muted")
