"""The invariant of a delta: an old export with the delta applied equals the new export."""

import random
import shutil
from itertools import count

import pytest

from crawlmon.analysis.assessment import assess_crawl
from crawlmon.export import ExportRequest, PageSelection, export_crawl
from crawlmon.export.checkpoint import apply_checkpoint, save_checkpoint
from crawlmon.model import CrawlRequest
from crawlmon.model.site import RunStatus, SiteSettings
from crawlmon.services.action_delivery import deliver_snapshot
from crawlmon.services.context import create_context
from crawlmon.services.site_snapshot import accept_run, record_run
from crawlmon.services.sites import add_site
from tests.pipeline.test_incremental import add_crawl, build_text
from tests.support.commands import run_command
from tests.support.crawls import build_document, delete_crawl
from tests.support.exports import SITE_URL, read_jsonl

BOT_WALL = "Just a moment...\n\nChecking your browser. Enable JavaScript and cookies to continue."


class SimulatedSite:
    def __init__(self, store, seed=0):
        self.store = store
        self.random = random.Random(seed)
        self.sections = {index: [self.build_section() for _ in range(4)] for index in range(14)}
        self.titles = {}
        self.statuses = {}
        self.blocked_indexes = set()
        self.theme = "blue"
        self.banner_count = 0
        self._job_numbers = count()

    def build_section(self):
        return f"## {build_text(self.random.random(), 2)}\n\n{build_text(self.random.random(), 30)}"

    def mutate_pages(self):
        indexes = self.random.sample(sorted(self.sections), 5)
        self.sections[indexes[0]].insert(self.random.randrange(4), self.build_section())
        self.sections[indexes[1]][-1] += " Edited."
        self.sections[len(self.sections)] = [self.build_section()] * 2
        self.titles[indexes[2]] = build_text(self.random.random(), 2)
        self.statuses = {indexes[3]: self.random.choice((404, 503))}
        self.blocked_indexes = {indexes[4]}
        self.theme = self.random.choice(("blue", "blue", "green"))
        self.banner_count = self.random.choice((0, 3, 9))

    def build_page(self, index):
        url = f"{SITE_URL}/{index}"
        if index in self.statuses:
            return build_document(url, "Error", status=self.statuses[index])
        if index in self.blocked_indexes:
            return build_document(url, BOT_WALL, "Just a moment...")
        blocks = [
            f"![{self.theme} logo](/{self.theme}.png)\n\n- [Home](/)\n- [{self.theme}](/menu)",
            *self.sections[index],
            "[Join the conference](/conference)" * (index < self.banner_count),
            f"© The {self.theme} footer.",
        ]
        return build_document(url, "\n\n".join(blocks), self.titles.get(index, f"Page {index}"))

    def add_crawl(self):
        crawl = add_crawl(
            self.store, f"job{next(self._job_numbers)}", list(map(self.build_page, self.sections))
        )
        return assess_crawl(self.store, crawl.id)


class Consumer:
    def __init__(self, store, directory, format_name="chunks"):
        self.store = store
        self.records = {}
        self._directory = directory
        self._format_name = format_name

    def export_records(self, crawl_id, checkpoint_file=None, **selection):
        output = self._directory / "out.jsonl"
        request = ExportRequest(
            crawl_id=crawl_id,
            format_name=self._format_name,
            output=str(output),
            selection=PageSelection(clean_text=True, exclude_errors=True, **selection),
            chunk_size=150 if self._format_name == "chunks" else None,
            overwrite=True,
        )
        if checkpoint_file:
            report = export_crawl(self.store, apply_checkpoint(self.store, request, checkpoint_file))
            save_checkpoint(
                self.store, request, checkpoint_file, report.snapshot_revision, report.chunk_manifest
            )
        else:
            export_crawl(self.store, request)
        fetch_fields = dict.fromkeys(("change", "job_id", "received_at"))
        return {row["id"]: row | fetch_fields for row in read_jsonl(output)}

    def apply_delta(self, crawl_id, checkpoint_file=None, **selection):
        """Return the upserted records and the ids to delete."""
        upserts = self.export_records(crawl_id, checkpoint_file, **selection)
        removed_ids = {row["id"] for row in read_jsonl(self._directory / "out.removed.jsonl")}
        self.records = {
            key: row for key, row in self.records.items() if not removed_ids & {key, row.get("page_id")}
        } | upserts
        return upserts, removed_ids


def create_site(store):
    settings = SiteSettings(name="docs", source="builtin", request=CrawlRequest(urls=(SITE_URL,)))
    return add_site(create_context(store), settings)


def add_run(store, site, simulated_site):
    run = record_run(store, site.id, simulated_site.add_crawl().id)
    return accept_run(store, site.id) if run.status is RunStatus.QUARANTINED else run


@pytest.mark.parametrize("format_name", ["chunks", "jsonl"])
@pytest.mark.parametrize("seed", range(3))
def test_chained_crawl_deltas_equal_full_export(store, tmp_path, seed, format_name):
    site, consumer = SimulatedSite(store, seed), Consumer(store, tmp_path, format_name)
    baseline = site.add_crawl()
    consumer.records = consumer.export_records(baseline.id)
    for _ in range(6):
        site.mutate_pages()
        crawl = site.add_crawl()
        failed_indexes = site.blocked_indexes | {key for key, code in site.statuses.items() if code == 503}
        failed_urls = {f"{SITE_URL}/{index}" for index in failed_indexes}
        expected = {key: row for key, row in consumer.records.items() if row["url"] in failed_urls}
        expected |= consumer.export_records(crawl.id, exclude_suspect=True)
        consumer.apply_delta(crawl.id, baseline_crawl_id=baseline.id)
        assert consumer.records == expected
        baseline = crawl


@pytest.mark.parametrize("format_name", ["chunks", "jsonl"])
@pytest.mark.parametrize("use_checkpoint", [True, False])
@pytest.mark.parametrize("seed", range(2))
def test_revision_deltas_equal_full_export(store, tmp_path, seed, use_checkpoint, format_name):
    simulated_site, consumer = SimulatedSite(store, seed), Consumer(store, tmp_path, format_name)
    site = create_site(store)
    revision = 0
    for run_index in range(8):
        run = add_run(store, site, simulated_site)
        simulated_site.mutate_pages()
        if run_index % 3 == 1:  # The consumer skips this revision.
            continue
        old_records = consumer.records
        if use_checkpoint:
            upserts, removed_ids = consumer.apply_delta(site.snapshot_crawl_id, str(tmp_path / "checkpoint"))
        else:
            upserts, removed_ids = consumer.apply_delta(site.snapshot_crawl_id, since_revision=revision)
        revision = run.revision
        assert consumer.records == consumer.export_records(site.snapshot_crawl_id) != old_records
        if format_name == "chunks" and (use_checkpoint or run_index in (3, 6)):
            assert removed_ids == old_records.keys() - consumer.records.keys()
            assert all(old_records.get(key) != row for key, row in upserts.items())


@pytest.mark.parametrize("state", ["checkpoint", "no checkpoint", "revision", "revision without runs"])
@pytest.mark.parametrize("is_deletion_applied", [True, False])
def test_delta_repairs_partly_applied_delta_after_later_run(store, tmp_path, state, is_deletion_applied):
    simulated_site, consumer, site = SimulatedSite(store), Consumer(store, tmp_path), create_site(store)
    checkpoint, backup = tmp_path / "checkpoint", tmp_path / "backup"
    options = {"checkpoint_file": str(checkpoint)} if "checkpoint" in state else {"since_revision": 1}
    add_run(store, site, simulated_site)
    if state != "no checkpoint":
        consumer.apply_delta(site.snapshot_crawl_id, str(checkpoint))
        shutil.copy(checkpoint, backup)
    old_records, old_section = consumer.records, simulated_site.sections[0][0]
    simulated_site.sections[0][0] = simulated_site.build_section()
    simulated_site.sections[14] = [simulated_site.build_section()]
    simulated_site.titles[1] = "Renamed"
    add_run(store, site, simulated_site)
    upserts, _ = consumer.apply_delta(site.snapshot_crawl_id, **options)
    if not is_deletion_applied:
        consumer.records = old_records | upserts
    checkpoint.unlink()
    if backup.exists():
        shutil.copy(backup, checkpoint)
    simulated_site.sections[0][0] = old_section
    simulated_site.statuses, simulated_site.titles = {14: 404}, {}
    run = add_run(store, site, simulated_site)
    if state == "revision without runs":
        delete_crawl(store, store.crawls.require_by_id(run.crawl_id))

    upserts, _ = consumer.apply_delta(site.snapshot_crawl_id, **options)

    assert consumer.records == consumer.export_records(site.snapshot_crawl_id)
    if state != "no checkpoint":
        assert {row["url"] for row in upserts.values()} == {f"{SITE_URL}/0", f"{SITE_URL}/1"}
    if "checkpoint" in state:
        assert consumer.apply_delta(site.snapshot_crawl_id, **options) == ({}, set())


def test_checkpoint_export_preserves_other_file_at_journal_path(store, tmp_path):
    create_site(store)
    (tmp_path / "state.journal").write_text("Notes")
    result = run_command(
        f"site export docs -f chunks --checkpoint {tmp_path / 'state'} -o {tmp_path / 'out'}"
    )
    assert "is not a chunk journal" in result.stderr
    assert (tmp_path / "state.journal").read_text() == "Notes"


def test_html_only_pages_have_clean_chunks(store, tmp_path):
    documents = [
        build_document(f"{SITE_URL}/{index}", None)
        | {"html": f"<p>Menu</p><h1>Title {index}</h1><p>{build_text(index, 12)}</p><p>Footer</p>"}
        for index in range(4)
    ]
    records = Consumer(store, tmp_path).export_records(add_crawl(store, "job", documents).id)
    assert [(row["headings"], row["text"]) for row in records.values()] == [
        ([f"Title {index}"], f"# Title {index}\n\n{build_text(index, 12)}") for index in range(4)
    ]


def test_crawl_delta_has_only_edited_chunk_after_theme_change(store, tmp_path):
    site, consumer = SimulatedSite(store), Consumer(store, tmp_path)
    baseline = site.add_crawl()
    site.theme = "green"
    site.sections[0][1] += " Edited."
    upserts, removed_ids = consumer.apply_delta(site.add_crawl().id, baseline_crawl_id=baseline.id)
    assert [row["text"].endswith("Edited.") for row in upserts.values()] == [True]
    assert len(removed_ids) == 1


@pytest.mark.parametrize("mode", ["checkpoint_file", "since_revision", "baseline_crawl_id"])
def test_delta_is_empty_after_theme_change_and_boilerplate_shift(store, tmp_path, mode):
    simulated_site, consumer, site = SimulatedSite(store), Consumer(store, tmp_path), create_site(store)
    checkpoint_file = str(tmp_path / "checkpoint")
    simulated_site.banner_count = 3
    run = add_run(store, site, simulated_site)
    assert consumer.export_records(site.snapshot_crawl_id, checkpoint_file)
    for simulated_site.theme, simulated_site.banner_count in (("green", 3), ("green", 2), ("red", 9)):
        options = {
            "checkpoint_file": checkpoint_file,
            "since_revision": run.revision,
            "baseline_crawl_id": run.crawl_id,
        }
        run = add_run(store, site, simulated_site)
        crawl_id = run.crawl_id if mode == "baseline_crawl_id" else site.snapshot_crawl_id
        assert consumer.apply_delta(crawl_id, **{mode: options[mode]}) == ({}, set())


def test_cli_exports_chunks_without_error_and_suspect_pages(store, tmp_path):
    site = SimulatedSite(store)
    site.statuses, site.blocked_indexes = {0: 404}, {1}
    site.add_crawl()
    run_command(f"export job0 -f chunks --chunk-size 100 -o {tmp_path / 'out.jsonl'}")
    chunks = read_jsonl(tmp_path / "out.jsonl")
    assert {chunk["url"] for chunk in chunks} == {f"{SITE_URL}/{index}" for index in range(2, 14)}
    assert all(len(chunk["text"]) <= 100 and "footer" not in chunk["text"] for chunk in chunks)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-f chunks --chunk-size 0", "must be 100 to 100,000"),
        ("-f jsonl --chunk-size 500", "has no chunks"),
        ("-f raw --clean", "no Markdown to clean"),
    ],
)
def test_cli_rejects_inapplicable_options(store, tmp_path, options, message):
    SimulatedSite(store).add_crawl()
    assert message in run_command(f"export job0 {options} -o {tmp_path / 'out'}").stderr


def test_export_action_uses_chunk_size(store, tmp_path):
    site = create_site(store)
    add_run(store, site, SimulatedSite(store))
    run_command(f"site action add docs export --format chunks --chunk-size 100 -o {tmp_path / 'out.jsonl'}")
    (action,) = store.actions.list_by_site(site.id)
    deliver_snapshot(store, action)
    assert 50 < max(len(chunk["text"]) for chunk in read_jsonl(tmp_path / "out.jsonl")) <= 100
