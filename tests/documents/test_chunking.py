from crawlmon.documents.chunking import split_markdown


def test_chunks_have_heading_paths_and_none_is_heading_only():
    markdown = "# A\n\n## B ##\n\nOne.\n\n```\n# comment\n```\n\nC#\n---\n\nTwo.\n\n# D\n\n---\n\n# E"
    assert list(split_markdown(markdown, 100)) == [
        (("A", "B"), "# A\n\n## B ##\n\nOne.\n\n```\n# comment\n```"),
        (("A", "C#"), "C#\n---\n\nTwo."),
    ]


def test_code_block_and_table_are_not_split_if_they_fit():
    code = "```\n" + "x = 1\n\n" * 13 + "```"
    table = "| a | b |\n| - | - |" + "\n| 1 | 2 |" * 7
    texts = [text for _, text in split_markdown(f"# Title\n\n{code}\n\n{'Word. ' * 30}\n\n{table}", 100)]
    assert (texts[0], texts[-1]) == (code, table)
    assert max(map(len, texts)) <= 100


def test_very_long_line_is_divided_without_loss():
    assert [len(text) for _, text in split_markdown("漢" * 12_000, 3000)] == [3000, 3000, 3000, 1000, 2000]
    words = [f"w{index}" for index in range(5000)]
    assert " ".join(text for _, text in split_markdown(" ".join(words), 2000)).split() == words


def test_headings_without_body_are_kept():
    assert list(split_markdown("# Mug\n\nText.\n\n### $5", 100)) == [(("Mug",), "# Mug\n\nText.\n\n### $5")]
    titles = [f"## Product {index}" for index in range(20)]
    for markdown in ("\n\n".join(titles), "\n\n".join([*titles, "Text."])):
        texts = [text for _, text in split_markdown(markdown, 100)]
        assert "\n\n".join(texts).replace("- ", "## ") == markdown
        assert not any(all(line[0] == "#" for line in text.split("\n\n")) for text in texts)


def test_section_of_only_symbols_is_kept():
    markdown = "# Plus\n\n`+`\n\n# Rating\n\n★★★\n\n# Supported\n\n✅"
    assert [text.split()[-1] for _, text in split_markdown(markdown, 100)] == ["`+`", "★★★", "✅"]


def test_code_fence_of_split_block_is_not_a_chunk():
    code_lines = [f"x{index}=1" for index in range(50)]
    texts = [text for _, text in split_markdown("\n".join(["```python", *code_lines, "```"]), 100)]
    assert all("=" in text for text in texts)
    assert [line for text in texts for line in text.split() if "=" in line] == code_lines


def test_each_part_of_long_table_has_header_rows():
    header = ["| name | price |", "| --- | --- |"]
    rows = [f"| item {index} | {index} |" for index in range(30)]
    table = "\n".join(header + rows)
    texts = [text for _, text in split_markdown(table, 120)]
    assert max(map(len, texts)) <= 120
    assert all(text.split("\n")[:2] == header for text in texts)
    assert [row for text in texts for row in text.split("\n")[2:]] == rows
    assert sum(text.count("price") for _, text in split_markdown(f"```\n{table}\n```", 120)) == 1
