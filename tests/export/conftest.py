import pytest


@pytest.fixture
def output_directory(tmp_path):
    directory = tmp_path / "out"
    directory.mkdir()
    return directory
