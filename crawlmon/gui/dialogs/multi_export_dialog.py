"""The dialog that exports several crawls into one directory."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace
from PySide6.QtWidgets import QWidget

from crawlmon.export import ExportRequest, OutputExistsError
from crawlmon.export.multiple_crawls import plan_crawl_exports
from crawlmon.gui.dialogs.export_dialog import BaseExportDialog
from crawlmon.gui.dialogs.export_form import ExportForm, ExportScope
from crawlmon.gui.widgets import to_single_line
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Crawl
from crawlmon.utils.formatting import pluralize
from crawlmon.workers.runner import run_export

_MAX_LISTED_NAMES = 5


class MultiExportDialog(BaseExportDialog):
    def __init__(self, workspace: Workspace, parent: QWidget, crawls: Sequence[Crawl]) -> None:
        form_crawl = max(crawls, key=lambda crawl: crawl.kind.has_pages)  # It determines the listed formats.
        form = ExportForm(workspace, form_crawl, ExportScope(), has_several_crawls=True)
        super().__init__(workspace, parent, f"Export {len(crawls):,} crawls", form)
        self._crawls = crawls
        self.estimate_label.setText("Each crawl gets its own output in this directory.")

    def submit_form(self) -> None:
        if not self.is_running:
            self.start_task("export", self._export_crawls(self.form.build_request()))

    async def _export_crawls(self, template: ExportRequest) -> None:
        workspace = self.workspace
        plan_requests = partial(plan_crawl_exports, crawls=self._crawls)
        try:
            requests = await workspace.run_in_store(partial(plan_requests, template=template))
        except OutputExistsError as error:
            if not await self.confirm_overwrite(error):
                return
            template = replace(template, overwrite=True)
            requests = await workspace.run_in_store(partial(plan_requests, template=template))
        warning_names = []
        for index, (crawl, request) in enumerate(zip(self._crawls, requests, strict=True)):
            self.progress_bar.set_progress(index, len(requests))
            report = await run_export(workspace.data_directory, request)
            self.estimate_label.setText(f"Exported {index + 1:,} of {len(requests):,} crawls.")
            if report.has_warnings:
                warning_names.append(to_single_line(crawl.name)[:60])
        output_path = Path(report.output)
        messages = [f"Exported {len(requests):,} crawls to {output_path.parent}."]
        if warning_names:
            messages.append(
                f"{pluralize(len(warning_names), 'crawl is', 'crawls are')} incomplete or unhealthy: "
                f"{', '.join(warning_names[:_MAX_LISTED_NAMES])}"
                f"{', …' if len(warning_names) > _MAX_LISTED_NAMES else '.'}"
            )
        self.show_result(output_path, output_path.parent, messages, has_warnings=bool(warning_names))
