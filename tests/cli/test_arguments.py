import os
import sys
from types import SimpleNamespace

import click.core
import pytest

from crawlmon.cli import main


def test_arguments_are_not_expanded_on_windows(monkeypatch, tmp_path):
    (tmp_path / "local-file").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(click.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr(sys, "argv", ["crawlmon", "local-*"])
    with pytest.raises(click.UsageError, match=r"'local-\*'"):
        main(standalone_mode=False)
