"""Rewrites HTML tables so that they convert to pipe tables. turbohtml emits irregular ones as raw HTML."""

import re

from turbohtml import Document, Element

CELL_CODE_TAG = "cell-code"

_MAX_SPAN = 1000
_MAX_PADDING_CELLS_PER_CELL = 20  # Bounds the output for a page with huge spans.
# The characters that Markdown or HTML would interpret or collapse.
_CELL_CODE_SYNTAX = re.compile(r"[\n&<*`\\\]~]|(?<= ) |(?<![^\W_])_|_(?![^\W_])")


def normalize_tables(root: Element | Document) -> None:
    for table in root.select("table"):
        rows = table.select(":scope > tr, :scope > :is(thead, tbody, tfoot) > tr")
        grid = None if _is_layout_table(table, rows) else _build_grid(rows)
        if grid is None:
            for element in (table, *table.select(":scope > *"), *rows, *_list_cells(*rows)):
                element.tag = "div"
            continue
        if (caption := table.select_one("caption")) is not None:
            caption.tag = "p"
            table.insert_before(caption)
        width = max(map(len, grid), default=0)
        for row, cells in zip(rows, grid, strict=True):
            if len(cells) < width or None in cells:
                cells += [None] * (width - len(cells))
                row.extend([Element("td") if cell is None else cell for cell in cells])
        for code_block in table.select("pre"):
            if "\n" in code_block.text.strip():
                code_block.tag = CELL_CODE_TAG


def format_cell_code(code_block: Element, _: str) -> str:
    """A cell cannot contain a fence, so a multi-line code block there becomes inline HTML."""
    escaped_code = _CELL_CODE_SYNTAX.sub(lambda match: f"&#{ord(match[0])};", code_block.text.strip("\n"))
    return f"<pre>{escaped_code}</pre>"


def _is_layout_table(table: Element, rows: list[Element]) -> bool:
    """One row with a code block is how highlighters place line numbers beside it."""
    block_selector = "table, h1, h2, pre" if len(rows) == 1 else "table, h1, h2"
    return table.attr("role") == "presentation" or table.select_one(block_selector) is not None


def _list_cells(*rows: Element) -> list[Element]:
    return [cell for row in rows for cell in row.children if isinstance(cell, Element)]


def _build_grid(rows: list[Element]) -> list[list[Element | None]] | None:
    """Remove the spans, and return the cells by column, with None where a span was. None if too sparse."""
    cells_by_row = [_list_cells(row) for row in rows]
    max_width = _MAX_PADDING_CELLS_PER_CELL * sum(map(len, cells_by_row)) // max(len(rows), 1)
    span_ends: dict[int, int] = {}  # By column, the index of the first row after its current cell.
    grid: list[list[Element | None]] = []
    for row_index, cells in enumerate(cells_by_row):
        slots: list[Element | None] = []
        grid.append(slots)
        for cell in cells:
            while span_ends.get(len(slots), 0) > row_index:
                slots.append(None)
            column_count, row_count = _pop_span(cell, "colspan"), _pop_span(cell, "rowspan")
            if len(slots) + column_count > max_width:
                return None
            if row_count > 1:
                span_ends |= dict.fromkeys(
                    range(len(slots), len(slots) + column_count), row_index + row_count
                )
            slots += [cell, *[None] * (column_count - 1)]
    return grid


def _pop_span(cell: Element, name: str) -> int:
    if (value := cell.attr(name)) is None:
        return 1
    del cell.attrs[name]
    value = value.strip()[:9]
    return min(max(int(value), 1), _MAX_SPAN) if value.isdecimal() else 1
