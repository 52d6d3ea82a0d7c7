"""Prompts for confirmations and secrets. A secret is never accepted as a command-line argument."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from crawlmon.cli.output import print_stderr
from crawlmon.model import CrawlmonError
from crawlmon.system.data_directory import DataDirectory
from crawlmon.utils.formatting import strip_control_characters

if TYPE_CHECKING:
    from crawlmon.export import OutputExistsError

_MAX_SECRET_CHARACTERS = 1 << 16

force_option = click.option("--force", is_flag=True, help="Overwrite without confirmation.")


def require_confirmation(question: str, *, non_interactive_error: str) -> None:
    """Abort unless the user confirms `question`. Raise `non_interactive_error` if stdin is not a terminal."""
    if not sys.stdin.isatty():
        raise CrawlmonError(non_interactive_error)
    click.confirm(strip_control_characters(question), abort=True, err=True)


def prompt_for_overwrite(error: OutputExistsError) -> None:
    require_confirmation(
        f"{error} Overwrite it?", non_interactive_error=f"{error} Add --force to overwrite it."
    )


def resolve_overwrite(path: Path, data_directory: DataDirectory, *, force: bool) -> bool:
    """Validate the output file `path`, and return whether `force` or the user allows overwriting it."""
    # Imported here so that commands that write no file do not load the exporters.
    from crawlmon.export import OutputExistsError
    from crawlmon.export.destinations import validate_output_path, wrap_os_errors

    try:
        with wrap_os_errors(path):
            validate_output_path(path, data_directory, is_directory=False, overwrite=force)
    except OutputExistsError as error:
        prompt_for_overwrite(error)
        return True
    return force


def read_secret(label: str, hint: str = "", *, single_line: bool = False) -> str:
    """Read a secret from a hidden prompt, or from stdin if that is not a terminal. It may be empty.

    With `single_line`, the rest of stdin stays available for the next secret.
    """
    if not sys.stdin.isatty():
        return (sys.stdin.readline if single_line else sys.stdin.read)(_MAX_SECRET_CHARACTERS)
    if hint:
        print_stderr(hint)
    return str(click.prompt(f"{label} (Enter for none)", "", hide_input=True, show_default=False, err=True))
