"""The pages that link to a URL, with the text of each link."""

from crawlmon.gui.links import build_url_cell
from crawlmon.gui.pages.paged_table import PagedTable
from crawlmon.gui.widgets.table import Cell, Column
from crawlmon.gui.workspace import Workspace
from crawlmon.model.audit import Referrer
from crawlmon.utils.formatting import pluralize

_COLUMNS = (Column("Linked from", stretch_factor=3, is_url=True), Column("Link text", stretch_factor=2))


class ReferrerTable(PagedTable[Referrer]):
    def __init__(self, workspace: Workspace, accessible_name: str) -> None:
        super().__init__(workspace, accessible_name, _COLUMNS, self._build_referrer_cells)
        self.host = ""  # Omitted from the displayed URLs.
        self.changed.connect(
            lambda: self.set_column_title(0, f"Linked from {pluralize(self.row_count, 'page')}")
        )

    def _build_referrer_cells(self, referrer: Referrer) -> list[Cell]:
        text_cell = Cell(referrer.text) if referrer.text else Cell("no text", is_muted=True)
        return [build_url_cell(referrer.url, self.host), text_cell]
