import json

import pytest

from crawlmon.services import actions
from crawlmon.services.action_delivery import deliver_snapshot
from tests.support.automation import build_python_command
from tests.support.recorded_site import RecordedSite

PAGES = {
    name: f"# {name}\n\nThe first section about {name}.\n\n# More {name}\n\nThe second section about {name}."
    for name in ("apples", "pears", "plums")
}
# Applies the delta to index.json as docs/chunks.md describes, unless the file `mode` says "skip".
INDEXER_SOURCE = """
import json, os, pathlib, sys
read_rows = lambda name: map(json.loads, open(os.environ[name], encoding="utf-8"))
path, mode = pathlib.Path("index.json"), pathlib.Path("mode").read_text()
index = json.loads(path.read_text()) if path.exists() else {}
removed_ids = {row["id"] for row in read_rows("CRAWLMON_REMOVED_PATH")}
index = {key: row for key, row in index.items() if not {key, row["page_id"]} & removed_ids}
index |= {row["id"]: row for row in read_rows("CRAWLMON_CHANGED_PATH")}
if mode != "skip":
    path.write_text(json.dumps(index))
sys.exit(mode != "succeed")
"""


class Indexer:
    def __init__(self, site, directory):
        self.site, self.store, self.directory = site, site.store, directory
        self.site.record_run(PAGES)
        self.action = actions.add_command_action(
            site.store,
            site.id,
            build_python_command(INDEXER_SOURCE),
            "chunks",
            working_directory=str(directory),
        )
        assert self.run_attempt().endswith("6 added or changed, 0 removed.")
        self.initial_texts = self.read_texts()

    def run_attempt(self, mode="succeed", *, reset=False):
        (self.directory / "mode").write_text(mode)
        action, attempt = actions.begin_attempt(self.store, self.action.id, force=True, reset=reset)
        actions.finish_attempt(self.store, attempt, deliver_snapshot(self.store, action))
        return attempt.summary

    def read_texts(self):
        return sorted(row["text"] for row in json.loads((self.directory / "index.json").read_text()).values())


@pytest.fixture
def indexer(store, tmp_path):
    with RecordedSite(store) as site:
        yield Indexer(site, tmp_path)


def edit_pages(word):
    return PAGES | {"pears": PAGES["pears"].replace("second", word)}


def test_delta_has_only_changed_chunk(indexer):
    indexer.site.record_run(edit_pages("edited"))
    assert indexer.run_attempt().endswith("1 added or changed, 1 removed.")
    assert indexer.run_attempt().endswith("0 added or changed, 0 removed.")
    assert indexer.run_attempt(reset=True).endswith("6 added or changed, 0 removed.")


@pytest.mark.parametrize("mode", ["apply", "skip"])
def test_delta_reverts_failed_attempts(indexer, mode):
    for word in ("edited", "rewritten"):
        indexer.site.record_run(edit_pages(word))
        indexer.run_attempt(mode)
    indexer.site.record_run(PAGES)
    assert indexer.run_attempt().endswith("1 added or changed, 2 removed.")
    assert indexer.read_texts() == indexer.initial_texts


def test_delta_after_restored_backup_deletes_unknown_chunks(indexer, store):
    indexer.site.record_run(edit_pages("edited"))
    indexer.run_attempt()
    indexer.site.record_run(PAGES)
    store.actions.reset_delivered_revisions()
    indexer.run_attempt("skip")
    indexer.run_attempt()
    assert indexer.read_texts() == indexer.initial_texts
