import pytest

from crawlmon.analysis.text_change import TextChange, learn_masked_boilerplate


def is_minor(old_text, new_text, old_site=(), new_site=()):
    return TextChange(old_text, new_text).is_minor(
        lambda: learn_masked_boilerplate(old_site), lambda: learn_masked_boilerplate(new_site)
    )


def build_site(template):
    return [template.format(f"The text of page {name}.") for name in "abcdefghijklmnopqrst"]


@pytest.mark.parametrize(
    ("old_text", "new_text"),
    [
        ("![Logo](/logo.1a2b.png) Text", "![Logo](https://cdn.test/logo.3c4d.png) Text"),
        ("[Edit](/edit?token=1) [A](/a_(1))", "[Edit](/edit?token=2) [A](/a_(2))"),
        ("[1]: https://e.test/a?v=1", "[1]: https://e.test/a?v=2"),
        ('<a href="/a?v=1">A</a>', '<a href="/a?v=2">A</a>'),
        ("One  two\nthree\n\n\nfour", "One two three\n\nfour \n"),
        ("Served 2026-01-05T10:00:01.123Z", "Served 2026-01-06T23:59:59.004Z"),
        ("At 2026-01-05 10:00 UTC", "At 2026-01-06 11:30 UTC"),
        ("Mon, 05 Jan 2026 10:00:01 GMT", "Tue, 03 Feb 2026 09:12:44 GMT"),
        ("Last updated on January 5, 2026.", "Last updated on Feb 17th, 2026."),
        ("**Last modified:** 2026-01-05", "**Last modified:** 2026-02-01"),
        ("Zuletzt geändert am 5. März 2026", "Zuletzt geändert am 01.04.2026"),
        ("最終更新日: 2026年1月5日", "最終更新日: 2026年2月11日"),
        ("Posted an hour ago", "Posted 2 days ago"),
        ("© 2019-2026 Example", "© 2019-2027 Example"),
        ("```\ncode\n```\nUpdated 2026-01-05", "```\ncode\n```\nUpdated 2026-01-06"),
    ],
)
def test_volatile_difference_is_minor(old_text, new_text):
    assert is_minor(old_text, new_text)


@pytest.mark.parametrize(
    ("old_text", "new_text"),
    [
        ("It costs 10 euros.", "It costs 99 euros."),
        ("1 0", "10"),
        ("Version 3.10.2025", "Version 3.11.2025"),
        ("Apply by 2026-03-01.", "Apply by 2026-04-01."),
        ("Open from 9:00", "Open from 10:00"),
        ("Updated 2026-01-05: $10", "Updated 2026-01-06: $12"),
        ("[Old label](/a)", "[New label](/a)"),
        ("Connect to https://a.test", "Connect to https://b.test"),
        ("First\nSecond", "Second\nFirst"),
        ("```\nif a:\n    b\n```", "```\nif a:\nb\n```"),
        ("````\n```\nhandlers[0](1)\n````", "````\n```\nhandlers[0](2)\n````"),
        ("Call `handlers[0](1)`.", "Call `handlers[0](2)`."),
        ("Text", ""),
    ],
)
def test_edit_is_not_minor(old_text, new_text):
    assert not is_minor(old_text, new_text)


@pytest.mark.parametrize(
    ("old_template", "new_template", "expected"),
    [
        ("Home | Docs\n{}\nFooter", "Home | Docs | Blog\n{}\nFooter", True),
        ("{}\nUpdated 2026-01-05\nFooter", "{}\nUpdated 2026-01-06\nFooter\nWe use cookies.", True),
        ("Plans from $10\n{}", "Plans from $12\n{}", False),
        ("{0}\nSupported\n{0}", "{0}\nDeprecated\n{0}", False),
    ],
)
def test_site_wide_change_is_minor_at_page_edges_without_numbers(old_template, new_template, expected):
    old_site, new_site = build_site(old_template), build_site(new_template)
    assert is_minor(old_site[0], new_site[0], old_site, new_site) is expected


def test_boilerplate_line_missing_from_one_page_is_minor():
    site = build_site("{}\nWas this page helpful?")
    assert is_minor(site[0], site[0].splitlines()[0], site, site)


def test_change_of_text_that_few_pages_share_is_not_minor():
    old_site, new_site = (build_site(f"{{}}\n{text}")[:5] for text in ("It is safe.", "It is unsafe."))
    assert not is_minor(old_site[0], new_site[0], old_site, new_site)


def test_swap_of_two_common_lines_is_not_minor():
    site = build_site("{}\nIn stock") + build_site("{}\nSold out")
    assert not is_minor(site[0], site[20], site, site)


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected_counts"),
    [
        ("Title\nIt costs 10 euros.", "Title\nIt costs only 99 euros.", (2, 1)),
        ("", "One two\nthree", (3, 0)),
        ("One two", "One\ntwo", (0, 0)),
        ("価格は十円", "価格は百円", (1, 1)),
    ],
)
def test_count_words_returns_added_and_removed_counts(old_text, new_text, expected_counts):
    assert TextChange(old_text, new_text).count_words() == expected_counts
