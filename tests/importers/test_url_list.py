import csv
import gzip
import io
import json
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from crawlmon.importers.url_list import parse_url_list, read_url_file, read_url_stream
from crawlmon.model import CrawlmonError

URL_A = "https://example.com/a?x=1,2"
URL_B = "https://example.org/b"
INPUT_DIRECTORY = Path(__file__).with_name("inputs")
BEANS_URL = "https://garden.example/beans"
KALE_URL = "https://garden.example/kale"


@pytest.mark.parametrize(
    "text",
    [
        f"{URL_A}\n{URL_B}",
        f"\ufeff {URL_A} \r\n\r\n\t{URL_B}\u00a0\r\n",
        f"{URL_A}\r{URL_B}\r{URL_A}",
        f"# Mine\n{URL_A}\n  # {URL_B}/not\nEXAMPLE.org/b",
        f"{URL_A}, {URL_B}",
        f"{URL_A};{URL_B}",
        f'"{URL_A}","{URL_B}"',
        f"<{URL_A}> <{URL_B}>",
        f"URL\n{URL_A}\n{URL_B}",
        f'Title,Page URL\n"Two\nlines, and a comma","{URL_A}"\n,,\nB,{URL_B}\nTotal,',
        f'url,title \n"{URL_A}","A" \n# {URL_B}/not,No\n{URL_B},B',
        f'sep=;\nAddress;Status\n{URL_A};200\n"{URL_B}";404',
        f"Internal - All\n\nStatus\tLink\n200\t{URL_A}\n# A note\n200\t{URL_B}",
        f"Häufigste Seiten;Klicks;CTR\n{URL_A};12;4,5 %\n{URL_B};2;1,0 %\nSumme;14;",
        repr([URL_A, URL_B]),
        f"{URL_A} 2026/01/02\n{URL_B} 2026-01-03",
        f"上位のページ\n{URL_A}\n{URL_B}",
        f'Site,https://example.com\n\nName,URL\nA,"{URL_A}"\nB,{URL_B}',
        f"Image;URL\n{URL_B}/1.png;{URL_A}\n{URL_B}/2.png;{URL_B}",
        f"1\t{URL_A}\treport.pdf\n2\t{URL_B}\t0.8",
        f"Pages to fetch, in order:\n- {URL_A}\n\nOthers:\n* {URL_B} - the second one",
        f"1) {URL_A}  # first\n2) Second page: {URL_B} (new)",
        f'- [A, the first]({URL_A})\n- [B]({URL_B} "Title"): a note',
        f"| Title | Page |\n|---|---|\n| A | {URL_A} |\n| B | {URL_B} |",
        f'<!DOCTYPE html>\n<DL><p>\n<DT><A HREF="{URL_A}">A</A>\n<DT><A HREF="{URL_B}">B</A>\n</DL>',
        f"- [A]({URL_A}) and {URL_B}.",
        f"## [A]({URL_A})\n# [Not]({URL_B}/not)\n{URL_B}",
        f"<ul>\n<li>{URL_A}</li>\n<li><a href={URL_B}>{URL_B}/label</a></li></ul>",
        f"| Title | URL |\n|---|:--|\n| A | {URL_A} |\n| B | {URL_B} |\n| | Total |",
        f"This XML file…\n<urlset><url><loc>{URL_A}</loc></url><url><loc>{URL_B}</loc></url></urlset>",
        json.dumps([URL_A, URL_B], indent=1),
        json.dumps({"success": True, "links": [URL_A, URL_B]}),
        json.dumps({"content": [{"type": "text", "text": json.dumps({"links": [URL_A, URL_B]})}]}),
        json.dumps(
            [{"links": [f"{url}/1", f"{url}/2"], "metadata": {"sourceURL": url}} for url in (URL_A, URL_B)]
        ),
    ],
)
def test_parse_url_list_accepts_text_and_csv_variants(text):
    assert parse_url_list(text) == [URL_A, URL_B]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("\n# Nothing\n", "has no URLs"),
        ("url\n", "has no URLs"),
        (f"url,n\nfirst,1\n{URL_B},2\nlast,3", "(?s)Line 2: 'first'.*Line 4: 'last'"),
        (f"{{\\rtf1\n{URL_B}}}", "RTF document"),
        (f"{URL_A}\n\nHome", "Line 3: 'Home' is not a URL"),
        (f"{URL_A}\nftp://example.com/", "Line 2: .* not an http or https"),
        (f"example.com\nurl\n{URL_B}", "Line 2: 'url' is not a URL"),
        (f'title,url\n"Two\nlines",{URL_B}\n{URL_B}/lost', "Line 4: The URL column is empty"),
        (f'title,url\n"Never closed,{URL_B}\nb,{URL_B}/2\nc,{URL_B}/3', "Line 2: "),
        (f'url,title\n{URL_B},"Never closed\n{URL_B}/2,b\n{URL_B}/3,c', "Line 2: .* unbalanced quotes"),
        (f"url,title\n{URL_B}{'b' * 200_000},B", "Line 2: A cell is too long"),
        (
            f"report.pdf\n{URL_B}\n3.14\n/about",
            "(?s)Line 1: .*file name.*Line 3: .*number.*Line 4: .*no host",
        ),
        (f"url,clicks\n{URL_A},3", "Line 2: The row has more cells"),
        (f"localhost:3000/a\n{URL_B}", "Line 1: .* needs http://"),
        (f"{URL_B} Beans", "Line 1: .* contains a space"),
        (f"{URL_B}\n" + "x.pdf\n" * 12, "Also invalid: Line 5, .*, Line 13"),
        (f"<sitemapindex><sitemap><loc>{URL_B}</loc></sitemap></sitemapindex>", f"sitemap index.*{URL_B}"),
    ],
    ids=lambda value: value[:30],
)
def test_parse_url_list_reports_invalid_value_with_line_number(text, expected_message):
    with pytest.raises(CrawlmonError, match=expected_message):
        parse_url_list(text)


def test_read_url_file_reports_missing_file_and_invalid_encoding(tmp_path):
    path = tmp_path / "urls.csv"
    with pytest.raises(CrawlmonError, match="cannot be read: No such file"):
        read_url_file(path)
    path.write_text(f"url\n{URL_B}", encoding="utf-8-sig")
    assert read_url_file(path) == [URL_B]
    path.write_text(f"Seite;Größe\n{URL_B};groß", encoding="cp1252")
    assert read_url_file(path) == [URL_B]
    path.write_text(f"{URL_B}/größe", encoding="cp1252")
    with pytest.raises(CrawlmonError, match=r"Line 1: .* not UTF-8"):
        read_url_file(path)


@pytest.mark.parametrize(
    "file_name",
    [
        "firecrawl_map.json",
        "search_console_pages.csv",
        "sitemap.xml",
        "urls_headerless.csv",
        "urls_numbered.txt",
        "urls_utf16.txt",
    ],
)
def test_read_url_file_returns_listed_urls(file_name):
    path = INPUT_DIRECTORY / file_name
    assert read_url_file(path) == [BEANS_URL, KALE_URL]
    assert read_url_stream(io.BytesIO(gzip.compress(path.read_bytes()))) == [BEANS_URL, KALE_URL]


def test_read_url_file_keeps_space_in_file_name():
    assert read_url_file(INPUT_DIRECTORY / "urls_with_space.txt") == [
        "https://garden.example/files/Seed Catalogue.pdf",
        KALE_URL,
    ]


def test_read_url_file_reports_every_invalid_line():
    with pytest.raises(CrawlmonError, match=r"Line 2: .*peas.*\nLine 4: .*leek"):
        read_url_file(INPUT_DIRECTORY / "urls_two_invalid.txt")


@pytest.mark.parametrize("path", ["Washington,_D.C.", "beans,123.html", "@1.5,2.5,9z", "?a=1,2", "a;id=1"])
def test_parse_url_list_keeps_delimiter_inside_url(path):
    urls = [f"{BEANS_URL}/{path}", f"{KALE_URL}/{path}"]
    assert parse_url_list("\n".join(urls)) == urls


def test_parse_url_list_does_not_split_single_named_column():
    assert parse_url_list(f"url\n{URL_B},c") == [f"{URL_B},c"]


def test_parse_url_list_splits_line_of_hosts():
    assert parse_url_list("a.example, b.example") == ["https://a.example", "https://b.example"]


def test_read_url_file_splits_ambiguous_rows_of_csv_file(tmp_path):
    (tmp_path / "urls.csv").write_text(f"{URL_B}?id=1,12,a.png\n{URL_B}?id=2,5,b.png")
    assert read_url_file(tmp_path / "urls.csv") == [f"{URL_B}?id=1", f"{URL_B}?id=2"]


def test_read_url_file_finds_column_in_workbook(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "report.xlsx") as workbook:
        workbook.add_worksheet("Requêtes").write_column(0, 0, ["Requête", "garden.example", "haricots"])
        sheet = workbook.add_worksheet("Pages")
        for index, row in enumerate([["Rapport"], [], ["Clics", "Pages"], [1.5, BEANS_URL], [2, KALE_URL]]):
            sheet.write_row(index, 0, row)
    assert read_url_file(tmp_path / "report.xlsx") == [BEANS_URL, KALE_URL]


def test_read_url_file_reads_hyperlinks_and_skips_filter_sheet(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "report.xlsx") as workbook:
        sheet = workbook.add_worksheet("Pages")
        sheet.write_url(0, 0, BEANS_URL, string="Beans")
        sheet.write_url(1, 0, f"{URL_B}/old", string=URL_B)
        sheet.write_formula(2, 0, f'=HYPERLINK("{KALE_URL}","Kale")', value="Kale")
        workbook.add_worksheet("Filters").write_row(0, 0, ["Page", "+https://garden.example/"])
    assert read_url_file(tmp_path / "report.xlsx") == [BEANS_URL, URL_B, KALE_URL]


def test_read_url_file_finds_column_in_zip_of_csv_files(tmp_path):
    with zipfile.ZipFile(tmp_path / "report.zip", "w") as archive:
        archive.writestr("Queries.csv", "Top queries,Clicks\nbeans,3")
        archive.write(INPUT_DIRECTORY / "search_console_pages.csv", "Pages.csv")
    assert read_url_file(tmp_path / "report.zip") == [BEANS_URL, KALE_URL]


def test_read_url_file_rejects_file_over_size_limit(tmp_path):
    path = tmp_path / "urls.txt"
    path.write_text(URL_B)
    assert read_url_file(path, max_file_bytes=len(URL_B)) == [URL_B]
    with pytest.raises(CrawlmonError, match="larger than 10 Bytes"):
        read_url_file(path, max_file_bytes=10)


@given(
    st.dictionaries(
        st.from_regex(r"https://e\.test/[a-zé/,;=%]{0,8}[a-z]", fullmatch=True),
        st.text(st.sampled_from('a ,;\t"\n.#'), max_size=8),
        min_size=1,
    ),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_parse_url_list_preserves_order_of_csv_rows(titles_by_url, delimiter, quoting):
    csv_buffer = io.StringIO()
    rows = [("Title", "URL"), *((title, url) for url, title in titles_by_url.items())]
    csv.writer(csv_buffer, delimiter=delimiter, quoting=quoting).writerows(rows)
    assert parse_url_list(csv_buffer.getvalue()) == list(titles_by_url)
    plain_urls = [URL_B, *titles_by_url]
    assert parse_url_list("\n".join(plain_urls)) == plain_urls


@given(
    st.lists(st.sampled_from(["url", "\n", ",", '"', "\t", "://", "[", "\0", URL_B]) | st.text(max_size=3))
)
def test_parse_url_list_returns_http_urls_or_raises_for_arbitrary_text(fragments):
    with suppress(CrawlmonError):
        assert all(url.startswith(("http://", "https://")) for url in parse_url_list("".join(fragments)))
