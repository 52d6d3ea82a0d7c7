import csv

import openpyxl
import pytest

from crawlmon.export.audit import AuditReport, iter_audit_csv_lines, save_audit_report
from crawlmon.export.audit.workbook import SheetLimits, write_audit_workbook
from crawlmon.services.audit import run_audit
from crawlmon.store.index import PageIndex
from tests.support.crawls import add_reconciled_crawl, build_document

URL = "https://a.test/"
UNSAFE_TITLES = ("=1+1", "{=1+1}", "<r><t>Markup</t></r>", "external:file.exe", "@SUM(A1)")


@pytest.fixture
def build_report(store):
    def audit_documents(job_id, titles, broken_names=("gone",)):
        links = " ".join(f"[=Link]({URL}{name})" for name in broken_names)
        documents = [
            build_document(f"{URL}{page_index}", f"Page {page_index}. {links}", title)
            for page_index, title in enumerate(titles)
        ]
        documents += [build_document(URL + name, "Not found", status=404) for name in broken_names]
        crawl = add_reconciled_crawl(store, job_id, documents, start_url=URL)
        return AuditReport(index=index, summary=run_audit(index, crawl.id))

    with PageIndex(store) as index:
        yield audit_documents


def save_and_load(report, tmp_path, **options):
    write_audit_workbook(report, tmp_path / "audit.xlsx", **options)
    return openpyxl.load_workbook(tmp_path / "audit.xlsx")


def test_workbook_has_summary_and_filterable_sheets(build_report, tmp_path):
    build_report("first", ["A", "B"], ["gone", "fixed"])
    workbook = save_and_load(build_report("second", ["A", "B"]), tmp_path)
    assert workbook.sheetnames == ["Summary", "Broken links", "Thin content", "Fixed"]
    assert ("Broken links", "Error", 1, 0, 1) in [row[:5] for row in workbook["Summary"].values]
    sheet = workbook["Broken links"]
    assert list(sheet.values) == [
        (
            "Page to fix",
            "Link text",
            "Link target",
            "Problem",
            "Since last crawl",
            "Linking pages",
            "Page title",
        ),
        (f"{URL}0", "=Link", f"{URL}gone", "404 Not Found", "unchanged", 2, "A"),
        (f"{URL}1", "=Link", f"{URL}gone", "404 Not Found", "unchanged", 2, "B"),
    ]
    assert (sheet.freeze_panes, sheet.auto_filter.ref, sheet["A2"].hyperlink.target) == (
        "A2",
        "A1:G3",
        f"{URL}0",
    )
    assert list(workbook["Fixed"].values)[1] == ("Broken links", f"{URL}fixed", "404 Not Found")


def test_workbook_keeps_crawled_text_as_text(build_report, tmp_path):
    sheet = save_and_load(build_report("job", UNSAFE_TITLES), tmp_path)["Broken links"]
    cells = [(cell.value, cell.data_type, cell.hyperlink) for cell in sheet["F"][1:]]
    assert cells == [(title, "s", None) for title in UNSAFE_TITLES]


def test_csv_has_no_control_characters_of_crawled_text(build_report):
    report = build_report("job", ["\x1b]0;title\x07 \u202eDocs", "\x1b=1+1"])
    text = b"".join(iter_audit_csv_lines(report)).decode("utf-8-sig")
    assert "]0;title" in text
    assert all(line.isprintable() for line in text.splitlines())


def test_workbook_keeps_url_that_is_too_long_for_hyperlink(build_report, tmp_path):
    cell = save_and_load(build_report("job", ["A"], ["x" * 2100]), tmp_path)["Broken links"]["C2"]
    assert (cell.value, cell.hyperlink) == (URL + "x" * 2100, None)


def test_workbook_continues_after_row_and_hyperlink_limits(build_report, tmp_path):
    workbook = save_and_load(build_report("job", "ABCDE"), tmp_path, limits=SheetLimits(3, 2))
    cells = [cell for name in ("Broken links", "Broken links 2") for cell in workbook[name]["A"][1:]]
    assert [cell.value for cell in cells] == [f"{URL}{page_index}" for page_index in range(5)]
    assert [cell.hyperlink is not None for cell in cells] == [True, False, False, True, False]


def test_csv_escapes_formulas(build_report, tmp_path):
    save_audit_report(build_report("job", ["=1+1"]), tmp_path / "audit.csv")
    with (tmp_path / "audit.csv").open(encoding="utf-8-sig", newline="") as file:
        row = next(csv.DictReader(file))
    assert (row["referrer_title"], row["referrer_text"]) == ("'=1+1", "'=Link")


def test_cancelled_report_leaves_existing_file(build_report, tmp_path):
    def cancel_report(*_):
        raise KeyboardInterrupt

    path = tmp_path / "reports" / "audit.xlsx"
    path.parent.mkdir()
    path.write_text("Earlier")
    report = build_report("job", ["A"])
    report.on_progress = cancel_report
    with pytest.raises(KeyboardInterrupt):
        save_audit_report(report, path)
    assert [each.read_text() for each in path.parent.iterdir()] == ["Earlier"]
