"""Searches the files of a data directory while this process has its store open."""

import subprocess
import sys

_SEARCH_SCRIPT = """
import pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob("*"):
    if path.is_file() and sys.argv[2].encode() in path.read_bytes():
        print(path)
"""


def list_files_containing(directory, text):
    """Reads in a child process: closing a database file here would release this process's SQLite locks."""
    command = [sys.executable, "-c", _SEARCH_SCRIPT, directory, text]
    return subprocess.check_output(command, text=True).splitlines()
