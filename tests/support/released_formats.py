"""Stores written by released versions. Their crawls are simulated."""

import json
from compression import zstd
from pathlib import Path

FIXTURE_DIRECTORY = Path(__file__).parent.parent / "store" / "released_formats"


def install_released_store(data_directory, name):
    """Make the fixture `name` the store of `data_directory`, and return its expected contents."""
    compressed = (FIXTURE_DIRECTORY / f"{name}.db.zst").read_bytes()
    data_directory.create_private_file(data_directory.store_path).write_bytes(zstd.decompress(compressed))
    return json.loads((FIXTURE_DIRECTORY / f"{name}.json").read_bytes())
