"""Helpers shared by the commands: opening the store, and printing untrusted text safely."""

import json
from collections.abc import Iterable, Sequence

import click

from crawlmon.store import Store
from crawlmon.system.data_directory import DataDirectory
from crawlmon.utils.formatting import strip_control_characters

_DIFF_COLORS = {"+": "green", "-": "red", "@": "cyan"}

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")


def open_store() -> Store:
    """Open the store in the user's data directory. Click closes it when the command exits."""
    return click.get_current_context().with_resource(Store(DataDirectory.from_environment()))


def print_line(text: str) -> None:
    click.echo(strip_control_characters(text))


def print_stderr(text: str) -> None:
    """Print a diagnostic message to stderr, so that it does not mix with piped output."""
    click.echo(strip_control_characters(text), err=True)


def print_json(data: object) -> None:
    click.echo(json.dumps(data, indent=2))


def print_diff(diff: str, old_label: str, new_label: str) -> None:
    print_line(f"--- {old_label}")
    print_line(f"+++ {new_label}")
    for line in diff.splitlines():
        click.secho(strip_control_characters(line.expandtabs(4)), fg=_DIFF_COLORS.get(line[:1]))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str | int | None]]) -> None:
    """Print `rows` with numeric columns right-aligned.

    Cells are never truncated or wrapped, so that ids can be copied and lines searched.
    """
    table: list[Sequence[str | int | None]] = [headers, *rows]
    is_numeric_column = [
        any(not isinstance(cell, str) for cell in column) for column in zip(*table, strict=True)
    ]
    cells = [[_format_cell(cell) for cell in row] for row in table]
    widths = [max(map(_get_cell_width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded_cells = map(_pad_cell, row, widths, is_numeric_column, strict=True)
        click.secho("  ".join(padded_cells).rstrip(), bold=row is cells[0] or None)


def _pad_cell(cell: str, width: int, is_right_aligned: bool) -> str:
    padding = " " * (width - _get_cell_width(cell))
    return padding + cell if is_right_aligned else cell + padding


def _get_cell_width(cell: str) -> int:
    """Return the number of terminal columns that `cell` occupies."""
    if cell.isascii():
        return len(cell)
    from rich.cells import cell_len  # Slow to import.

    return cell_len(cell)


def _format_cell(cell: str | int | None) -> str:
    if cell is None:
        return "?"
    return f"{cell:,}" if isinstance(cell, int) else strip_control_characters(cell)
