import unicodedata
import uuid
from pathlib import PurePosixPath, PureWindowsPath

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pathvalidate import validate_filename

from crawlmon.export.file_names import build_file_name

PATH_SEGMENTS = [
    "",
    ".",
    "..",
    "a",
    "A",
    "a.",
    "a.md",
    "a.md_",
    "A.MD",
    "index",
    "Index",
    "con",
    "_con",
    "NUL.txt",
    "_",
    "%61",
    "%2e%2e",
    "%2F",
    "a b",
    "a-b",
    "é",
    "e\u0301",
    "a\\b",
    "c:",
    "a?b",
    "a#b",
    "x" * 70,
    "長" * 90,
]
URLS = st.builds(
    lambda url_prefix, segments: url_prefix + "/".join(segments),
    st.sampled_from(["https://a.com/", "https://a.com", "http://a.com/", "https://A.com:80/", "/", ""]),
    st.lists(st.sampled_from(PATH_SEGMENTS) | st.text(max_size=5), max_size=6),
)


@pytest.mark.parametrize(
    ("url", "expected_name"),
    [
        ("https://example.com/Caf%C3%A9?page=2", "example.com/Café~ID.md"),
        ("https://example.com/", "example.com/index.md"),
        ("https://example.com/docs/", "example.com/docs/index.md"),
        ("https://example.com/docs/get-started", "example.com/docs/get-started.md"),
    ],
)
def test_file_name_mirrors_url_path(url, expected_name):
    assert build_file_name(url, 1, ".md") == expected_name.replace(
        "ID", uuid.uuid5(uuid.NAMESPACE_URL, url).hex[-12:]
    )


@given(st.lists(URLS, min_size=20, max_size=20))
def test_file_name_is_valid_on_every_platform(urls):
    for url in urls:
        file_name = build_file_name(url, 1, ".md")
        assert not PureWindowsPath(file_name).anchor
        assert len(file_name.encode()) < 190
        for segment in file_name.split("/"):
            assert not segment.startswith(".")
            validate_filename(segment, platform="universal")


def test_file_names_do_not_collide_with_files_or_directories():
    paths = [f"{parent}/{child}" for parent in PATH_SEGMENTS for child in PATH_SEGMENTS] + PATH_SEGMENTS
    urls = {f"{url_prefix}{path}" for path in paths for url_prefix in ("https://a.com/", "http://a.com/")}
    file_names = [build_file_name(url, occurrence, ".md") for url in urls for occurrence in (1, 2)]
    file_paths = {
        PurePosixPath(unicodedata.normalize("NFD", file_name).casefold()) for file_name in file_names
    }
    assert len(file_paths) == len(file_names)
    assert file_paths.isdisjoint(directory for file_path in file_paths for directory in file_path.parents)
