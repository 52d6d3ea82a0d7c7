"""A simulated site that mutates and fails by a seed, and a destination that asserts invariants."""

import json
import random
import re
from collections import Counter
from itertools import count
from urllib.parse import urlsplit

from tests.support.web_site import SiteResponse, build_redirect, build_sequence

FAULTS = ("outage", "failed_hub", "sign_in_wall", "loading_screen", "transient_error", "temporary_redirect")
HARMLESS_FAULTS = (None, "transient_error")  # After such a run, a destination must equal the site.

_HUB_PATHS = ("/guides", "/reference")
_MARKER_PATTERN = re.compile(r"Document \d+ at version \d+")
_SIGN_IN_HTML = "<title>Sign in</title><h1>Sign in to continue</h1><p>Email</p><p>Password</p>"
_SERVER_ERROR = SiteResponse("<h1>Internal Server Error</h1>", status=500)


class MutatingSite:
    """Sets the routes of `server`. Each page has a marker of its number and version. No path is reused."""

    def __init__(self, server, seed, article_count=14):
        self.url = server.url
        self.random = random.Random(seed)
        self.event_counts = Counter()
        self.served_markers = set()
        self._server = server
        self._article_count = article_count
        self._numbers = count()
        self._pages = {path: [next(self._numbers), 1] for path in ("/", *_HUB_PATHS)}
        self._hubs = {}  # The hub that links to each article. An orphan has None.
        self._redirects = {}
        self._add_articles()

    def list_pages(self):
        return sorted((path, self._get_marker(path)) for path in self._pages)

    def is_live(self, path):
        return path in self._pages

    def prepare_run(self, run_index, destination):
        """Mutate and serve the pages. Return the one of FAULTS that the run will meet, or None."""
        self._mutate_pages({path for path, _ in destination.list_pages()})
        if run_index % 40 == 20:
            self._simulate_mass_deletion()
        fault = self.random.choice(FAULTS) if self.random.random() < 0.4 else None
        self._publish_routes(fault)
        return fault

    def _mutate_pages(self, delivered_paths):
        """Apply random mutations. Only a page of `delivered_paths` can become an orphan."""
        self._add_articles()
        for mutation in self.random.choices(("edit", "delete", "rename", "orphan"), (6, 2, 2, 1), k=2):
            path = self.random.choice(sorted(self._hubs))
            if mutation == "edit":
                self._pages[path][1] += 1
            elif mutation == "delete":
                self._delete_article(path)
            elif mutation == "rename":
                new_path = f"/moved-{next(self._numbers)}"
                self._pages[new_path], self._hubs[new_path] = self._pages.pop(path), self._hubs.pop(path)
                self._redirects = {
                    old: new_path if new == path else new for old, new in self._redirects.items()
                }
                self._redirects[path] = new_path
            elif path in delivered_paths:
                self._hubs[path] = None
            self.event_counts[mutation] += 1

    def _simulate_mass_deletion(self):
        self.event_counts["mass_deletion"] += 1
        for path in sorted(self._hubs)[1:]:
            self._delete_article(path)

    def _publish_routes(self, fault):
        """Serve the current pages, with one of FAULTS if `fault` is set."""
        self.event_counts[fault or "healthy"] += 1
        routes = {path: self._build_response(path) for path in self._pages}
        routes |= {path: build_redirect(target) for path, target in self._redirects.items()}
        articles = sorted(self._hubs)
        affected_paths = self.random.sample(articles, self.random.randint(1, len(articles)))
        if fault == "outage":
            routes = dict.fromkeys(routes, _SERVER_ERROR)
        elif fault == "failed_hub":
            routes[self.random.choice(("/", *_HUB_PATHS))] = _SERVER_ERROR
        elif fault == "sign_in_wall":
            routes["/login"] = SiteResponse(_SIGN_IN_HTML)
            wall = self.random.choice((routes["/login"], build_redirect("/login", 302)))
            routes |= dict.fromkeys(affected_paths, wall)
        elif fault == "loading_screen":
            routes |= dict.fromkeys(affected_paths[:3], SiteResponse("<p>Loading...</p>"))
        elif fault == "transient_error":
            path = affected_paths[0]
            routes[path] = build_sequence(SiteResponse("<p>Loading...</p>"), routes[path])
        elif fault == "temporary_redirect":
            for path in affected_paths[:3]:
                target_path = self.random.choice(("/", *_HUB_PATHS, "/missing"))
                routes[path] = build_redirect(target_path, self.random.choice((302, 307)))
        self._server.routes = routes
        self._server.requests.clear()

    def _add_articles(self):
        while len(self._hubs) < self._article_count:
            number = next(self._numbers)
            self._pages[f"/article-{number}"] = [number, 1]
            self._hubs[f"/article-{number}"] = self.random.choice(_HUB_PATHS)

    def _delete_article(self, path):
        del self._pages[path], self._hubs[path]

    def _get_marker(self, path):
        return "Document {} at version {}".format(*self._pages[path])

    def _build_response(self, path):
        links = _HUB_PATHS if path == "/" else [article for article, hub in self._hubs.items() if hub == path]
        marker = self._get_marker(path)
        self.served_markers.add(marker)
        anchors = "".join(f'<a href="{link}">Read {link}</a> ' for link in links)
        text = f"{marker} explains one topic of the simulated manual in a complete sentence."
        return SiteResponse(f"<title>{marker}</title><p>{text}</p><p>{anchors}</p>")


class CheckedDestination:
    """A consumer of deltas, which fails on a deletion of a live page and on a text that is not a page's."""

    def __init__(self, site):
        self._site = site
        self._records = {}

    def list_pages(self):
        return sorted(self._records.values())

    def apply_delta(self, pages_path, removed_path, max_row_count=None):
        """`max_row_count` simulates a failure after that many rows of each file."""
        for row in _read_rows(removed_path)[:max_row_count]:
            if record := self._records.pop(row["id"], None):
                assert not self._site.is_live(urlsplit(row["url"]).path), f"A live page was deleted: {row}"
                self._site.event_counts["delivered_removal"] += bool(record)
        for row in _read_rows(pages_path)[:max_row_count]:
            match = _MARKER_PATTERN.search(row["markdown"])
            assert match, f"An error page was delivered: {row}"
            assert match[0] in self._site.served_markers
            self._records[row["id"]] = (urlsplit(row["final_url"]).path, match[0])


def _read_rows(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
