import re
from pathlib import Path

import click
import pytest

from crawlmon.cli import main

ROOT = Path(__file__).parent.parent
DOCUMENT_PATHS = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def read_prose(path):
    """Return the Markdown without its fenced code, whose comments resemble headings."""
    return re.sub(r"(?ms)^ *```.*?^ *```", "", path.read_text(encoding="utf-8"))


def list_anchors(path):
    """Return the anchor that GitHub generates for each heading."""
    headings = re.findall(r"(?m)^#+ (.+)", read_prose(path))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def iter_commands(group=main, prefix="crawlmon"):
    for name in group.list_commands(None):
        if isinstance(command := group.get_command(None, name), click.Group):
            yield from iter_commands(command, f"{prefix} {name}")
        elif not command.hidden:
            yield f"{prefix} {name}", command


@pytest.mark.parametrize(
    ("name", "command"), list(iter_commands()), ids=lambda value: value if isinstance(value, str) else ""
)
def test_cli_reference_documents_command_and_options(name, command):
    reference = (ROOT / "docs/cli.md").read_text(encoding="utf-8")
    option_groups = dict(re.findall(r"(?m)^\| `(\w+_OPTIONS)` \|(.*)", reference))
    (row,) = re.findall(rf"(?m)^\| `{name}[ `].*", reference)
    row = re.sub(r"\w+_OPTIONS", lambda match: option_groups[match[0]], row)
    options = [
        max(parameter.opts, key=len)
        for parameter in command.params
        if isinstance(parameter, click.Option) and not parameter.hidden
    ]
    assert [option for option in options if option not in row] == []


@pytest.mark.parametrize("path", DOCUMENT_PATHS, ids=lambda path: path.name)
def test_relative_links_and_anchors_resolve(path):
    def is_resolved(link):
        file_name, _, anchor = link.partition("#")
        target = path.parent / file_name if file_name else path
        return target.exists() and (not anchor or anchor in list_anchors(target))

    links = re.findall(r"\]\((?!https?:)([^)]+)\)", read_prose(path))
    assert [link for link in links if not is_resolved(link)] == []


def test_readme_links_to_every_docs_page():
    readme = DOCUMENT_PATHS[0].read_text(encoding="utf-8")
    assert [path.name for path in DOCUMENT_PATHS[2:] if f"(docs/{path.name})" not in readme] == []
