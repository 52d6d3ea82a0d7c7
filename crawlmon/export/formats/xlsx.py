"""An Excel workbook with one row per page. Cells have explicit types, so none is evaluated as a formula."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, override
from zipfile import ZipFile

from crawlmon.export.destinations import Destination
from crawlmon.export.exporter import Exporter, ExportStats, FormatInfo, OutputKind, build_markdown_stats
from crawlmon.export.formats.spreadsheet import COLUMN_HEADERS, SpreadsheetRows
from crawlmon.pipeline.selection import PageStream

MAX_ROWS_PER_SHEET = 1_048_575  # Excel's limit, minus the header row.
_COLUMN_WIDTHS = {
    "url": 60,
    "final_url": 30,
    "title": 50,
    "description": 50,
    "received_at": 21,
    "markdown": 80,
}
_DEFAULT_COLUMN_WIDTH = 14


class XlsxExporter(Exporter):
    info = FormatInfo(
        name="xlsx",
        title="Excel workbook",
        description="One row per page, with filters.",
        extension=".xlsx",
        output_kind=OutputKind.FILE,
        is_compressed=True,
    )

    def __init__(self, max_rows_per_sheet: int = MAX_ROWS_PER_SHEET) -> None:
        self._max_rows_per_sheet = max_rows_per_sheet

    @override
    def write_pages(self, pages: PageStream, destination: Destination) -> ExportStats:
        rows = SpreadsheetRows(pages)
        size_bytes = destination.write_file(partial(self._write_workbook, rows))
        return build_markdown_stats(pages, size_bytes, rows.truncated_count)

    def _write_workbook(self, rows: SpreadsheetRows, path: Path) -> None:
        with open_workbook(path) as workbook:
            sheet = _add_sheet(workbook)
            row_index = 0
            for row in rows:
                if row_index == self._max_rows_per_sheet:
                    sheet = _add_sheet(workbook)
                    row_index = 0
                row_index += 1
                for column_index, cell in enumerate(row):
                    if isinstance(cell, int):
                        sheet.write_number(row_index, column_index, cell)
                    elif cell:
                        sheet.write_string(row_index, column_index, cell)


@contextmanager
def open_workbook(path: Path) -> Iterator[Any]:
    """Yield a workbook whose rows must be written in order. Its temporary files are beside `path`."""
    import xlsxwriter.workbook
    from xlsxwriter.exceptions import FileCreateError

    # XlsxWriter has no option for the compression level, and zlib's default dominates the export time.
    xlsxwriter.workbook.ZipFile = partial(ZipFile, compresslevel=1)
    workbook = xlsxwriter.Workbook(
        path, {"constant_memory": True, "tmpdir": str(path.parent), "use_zip64": True}
    )
    try:
        yield workbook
        workbook.close()
    except FileCreateError as error:
        raise error.args[0] from None
    finally:
        # Windows cannot delete the temporary files of a cancelled export while they are open.
        for sheet in workbook.worksheets():
            sheet.row_data_fh.close()


def _add_sheet(workbook: Any) -> Any:
    sheet_count = len(workbook.worksheets())
    sheet = workbook.add_worksheet(f"Pages {sheet_count + 1}" if sheet_count else "Pages")
    for column_index, header in enumerate(COLUMN_HEADERS):
        sheet.set_column(column_index, column_index, _COLUMN_WIDTHS.get(header, _DEFAULT_COLUMN_WIDTH))
    sheet.write_row(0, 0, COLUMN_HEADERS, workbook.add_format({"bold": True}))
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, 0, len(COLUMN_HEADERS) - 1)
    return sheet
