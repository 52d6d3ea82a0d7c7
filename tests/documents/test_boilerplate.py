import pytest

from crawlmon.documents.boilerplate import BoilerplateLines, learn_boilerplate


def build_page_lines(name):
    return ["Menu", f"# {name}", "Example:", f"Text of {name}.", " Footer "]


def test_content_range_excludes_only_leading_and_trailing_repeated_lines():
    boilerplate = learn_boilerplate(map(build_page_lines, range(20)))
    assert boilerplate.lines.template == {"Menu", "Example:", "Footer"}
    assert boilerplate.find_content_range(build_page_lines("e")) == range(1, 4)


def test_link_line_requires_10_percent_and_3_pages():
    pages = [[f"Page {index}", "[Four](/)" if index < 4 else f"[{index // 3}](/)"] for index in range(40)]
    assert learn_boilerplate(pages).lines.template == {"[Four](/)"}
    assert not learn_boilerplate(pages[2:7]).lines.template


def test_text_line_requires_nearly_all_pages_of_template():
    pages = [["[Menu](/)", f"Page {index}", "Shared note." if index < 16 else "Other"] for index in range(20)]
    assert learn_boilerplate(pages).lines == BoilerplateLines({"[Menu](/)"}, {"Shared note.", "Other"})


@pytest.mark.parametrize("header", ["[{} menu](/)", "{} header"])
def test_each_template_is_learned(header):
    names = ["Docs"] * 80 + ["Blog"] * 20
    pages = [[header.format(name), f"Page {index}", f"{name} footer"] for index, name in enumerate(names)]
    boilerplate = learn_boilerplate(pages)
    assert {boilerplate.find_content_range(page) for page in pages} == {range(1, 2)}


def test_two_pages_suffice():
    assert "Menu" in learn_boilerplate(map(build_page_lines, "ab")).lines.template


def test_few_copies_of_document_keep_shared_text():
    text_lines = [f"Paragraph {index} of a document that has three versions." for index in range(30)]
    pages = [["[Menu](/)", f"Version {version}", *text_lines] for version in range(3)]
    assert learn_boilerplate(pages).find_content_range(pages[0]) == range(1, 32)


def test_identical_pages_count_once():
    assert learn_boilerplate([build_page_lines("a")] * 10).lines == BoilerplateLines()


def test_page_of_only_boilerplate_is_entirely_content():
    assert learn_boilerplate(map(build_page_lines, "abc")).find_content_range(["Menu", "Footer"]) == range(2)
