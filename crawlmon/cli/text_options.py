"""The options that exports and actions share."""

import click

from crawlmon.documents.chunking import DEFAULT_CHUNK_SIZE

clean_option = click.option(
    "--clean", "clean_text", is_flag=True, help="Remove boilerplate, link targets and inline data."
)
chunk_size_option = click.option(
    "--chunk-size",
    type=int,
    metavar="CHARACTERS",
    help=f"For chunks: the maximum length of a chunk. Default: {DEFAULT_CHUNK_SIZE}.",
)
