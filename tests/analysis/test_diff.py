import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlmon.analysis.diff import diff_texts

LINE_LISTS = st.lists(st.sampled_from("aaabbcdefghijklmnop"), max_size=40)


def apply_diff(old_lines, diff):
    new_lines = []
    old_index = 0
    for line in diff.splitlines():
        if line.startswith("@@"):
            line_number, line_count = map(int, line.split()[1][1:].split(","))
            hunk_start = line_number - 1 if line_count else line_number
            new_lines += old_lines[old_index:hunk_start]
            old_index = hunk_start
            continue
        if line[0] != "+":
            assert old_lines[old_index] == line[1:]
            old_index += 1
        if line[0] != "-":
            new_lines.append(line[1:])
    return new_lines + old_lines[old_index:]


@given(LINE_LISTS, LINE_LISTS, LINE_LISTS, LINE_LISTS)
def test_diff_transforms_old_text_into_new_text(prefix, old_middle, new_middle, suffix):
    old_lines = prefix + old_middle + suffix
    new_lines = prefix + new_middle + suffix
    diff = diff_texts("\n".join(old_lines), "\n".join(new_lines))
    assert apply_diff(old_lines, diff) == new_lines
    assert bool(diff) == (old_lines != new_lines)


def test_diff_contains_only_changed_lines_of_large_text():
    old_lines = [line for index in range(40_000) for line in (f"Line {index}", "")]
    new_lines = ["First", *old_lines[1:-2], "Last", ""]
    diff_lines = diff_texts("\n".join(old_lines), "\n".join(new_lines)).splitlines()
    assert [line for line in diff_lines if line[0] in "+-"] == ["-Line 0", "+First", "-Line 39999", "+Last"]


def test_diff_splits_long_line_into_sentences():
    old_text = "".join(f"Sentence {index}. " for index in range(2000))
    diff_lines = diff_texts(old_text, old_text.replace("Sentence 77.", "Changed.")).splitlines()
    assert [line for line in diff_lines if line[0] in "+-"] == ["-Sentence 77. ", "+Changed. "]


@pytest.mark.parametrize(
    ("added_count", "expected_trailer"),
    [(4999, []), (5001, ["\\ 2 more lines of this diff are not shown."])],
    ids=["at_limit", "over_limit"],
)
def test_diff_is_limited_to_documented_5000_lines(added_count, expected_trailer):
    diff_lines = diff_texts("", "a\n" * added_count).splitlines()
    assert diff_lines[:5000] == [f"@@ -0,0 +1,{added_count} @@", *["+a"] * 4999]
    assert diff_lines[5000:] == expected_trailer


def test_diff_truncates_large_text_without_unique_lines():
    diff_lines = diff_texts("a\nb\n" * 20_000, "b\nc\na\n" * 20_000).splitlines()
    assert len(diff_lines) == 5001
    assert diff_lines[-1].endswith("more lines of this diff are not shown.")
