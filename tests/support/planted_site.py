"""Serves a manual on loopback, plants faults in it, and lists its broken links without crawlmon's code."""

import mimetypes
import re
from collections import defaultdict
from functools import cache
from html.parser import HTMLParser
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

from tests.support.web_site import SiteResponse, build_redirect, build_sitemap

ROOT_PATH = "/docs/"

_EXTERNAL_REFERENCE_PATTERN = re.compile(rb"""(?i)(\b(?:href|src|action|url)\s*=\s*["']?\s*)(?:https?:)?//""")
_TITLE_PATTERN = re.compile(rb"(?is)<title>.*?</title>")
_DESCRIPTION_PATTERN = re.compile(rb'<meta name="description" content="Simulated[^"]*">')
_MAX_REDIRECTS = 10


class _PageParser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.references = []
        self.anchors = {"", "top"}

    def handle_starttag(self, tag, attrs):
        attributes = dict(reversed(attrs))  # The first of a repeated attribute applies.
        self.anchors.add(attributes.get("id"))
        if tag == "a":
            self.anchors.add(attributes.get("name"))
        if tag in ("a", "area") and attributes.get("href") is not None:
            self.references.append(attributes["href"].strip().replace("\\", "/"))


@cache
def parse_page(body):
    parser = _PageParser()
    parser.feed(body.decode(errors="replace"))
    return parser


def _build_article(name, text=None, head=""):
    text = text or " ".join(f"Simulated {name} sentence number {index} of this page." for index in range(20))
    head += f'<title>Simulated {name}</title><meta name="description" content="Simulated {name}">'
    return SiteResponse(f"<html><head>{head}</head><body><p>{text}</p></body></html>".encode())


class PlantedSite:
    """`files` maps a relative path to its content. Links to other hosts are rewritten to `external_site`."""

    def __init__(self, site, external_site, files):
        self.origin, self.external_origin = site.url, external_site.url
        self.url = self.origin + ROOT_PATH
        self.routes = {ROOT_PATH + path: self._build_route(path, body) for path, body in files.items()}
        site.default_route = self._serve_request
        external_site.default_route = SiteResponse("ok", content_type="text/plain")
        self._external_routes = external_site.routes
        self._sitemap_urls = [url for url in self.read_links() if self._find_route(url).status == 200]
        self._update_sitemap()

    def read_links(self):
        """Return the link targets of each HTML page that the start page leads to, by final URL."""
        links, pending_urls, seen_urls = {}, [self.url], {self.url}
        while pending_urls:
            url, route = self._follow_redirects(pending_urls.pop())
            if url.startswith(self.url) and _is_page(route):
                links[url] = {urljoin(url, reference) for reference in parse_page(route.body).references}
                target_urls = {urldefrag(link).url for link in links[url]} - seen_urls
                seen_urls |= target_urls
                pending_urls += sorted(target for target in target_urls if target.startswith(self.url))
        return links

    def list_broken_links(self):
        """Return the pairs of target and referrer of the broken internal links, and of the broken anchors."""
        broken_links, broken_anchors = set(), set()
        for page_url, links in self.read_links().items():
            referrer_url = page_url.removesuffix("index.html")  # Both spellings are one page to fix.
            for link in (link for link in links if link.startswith(f"{self.origin}/")):
                target_url, fragment = urldefrag(link)
                route = self._follow_redirects(target_url)[1]
                if route.status in (301, 404):
                    broken_links.add((target_url, referrer_url))
                elif _is_page(route) and not {fragment, unquote(fragment)} & parse_page(route.body).anchors:
                    broken_anchors.add((link, referrer_url))
        return broken_links, broken_anchors

    def plant_content_faults(self, excluded_urls):
        """Modify pages other than `excluded_urls`, and return each pair of issue and URL that this adds."""
        url, routes = self.url, self.routes
        pages = self._select_pages(excluded_urls)
        removed_url, target_url, untitled_url, undescribed_url, unlisted_url, *referrer_urls = pages
        del routes[urlsplit(removed_url).path]
        self._replace_markup(untitled_url, _TITLE_PATTERN, b"")
        self._replace_markup(undescribed_url, _DESCRIPTION_PATTERN, b"")
        for page_url in referrer_urls[:2]:
            self._replace_markup(page_url, _TITLE_PATTERN, b"<title>Simulated shared title</title>")
        for page_url in referrer_urls[1:3]:
            description = b'<meta name="description" content="Simulated shared description">'
            self._replace_markup(page_url, _DESCRIPTION_PATTERN, description)
        copied_text = " ".join(f"Simulated copied sentence number {index}." for index in range(30))
        new_pages = {
            "copy-1.html": _build_article("first copy", copied_text),
            "copy-2.html": _build_article("second copy", copied_text),
            "stub.html": _build_article("stub", "This section has only one sentence."),
            "orphan.html": _build_article("orphan"),
            "nofollow-page.html": _build_article(
                "nofollow",
                'See <a href="behind-nofollow.html">this page</a>. ' + copied_text.replace("copied", "other"),
                '<meta name="robots" content="nofollow">',
            ),
        }
        redirects = {
            "moved.html": target_url,
            "chain.html": f"{url}hop.html",
            "hop.html": target_url,
            "moved-to-nothing.html": f"{url}nothing.html",
            "loop.html": f"{url}loop.html",
        }
        routes |= {ROOT_PATH + name: route for name, route in new_pages.items()}
        routes |= {ROOT_PATH + name: build_redirect(location) for name, location in redirects.items()}
        routes["/robots.txt"] = SiteResponse(
            f"User-agent: *\nDisallow: {ROOT_PATH}private/".encode(), content_type="text/plain"
        )
        routes[f"{ROOT_PATH}private/a.html"] = SiteResponse(b"Private", content_type="text/plain")
        self._external_routes |= {"/gone": SiteResponse(status=404), "/forbidden": SiteResponse(status=403)}
        broken_urls = [
            *(url + name for name in ("missing.html", "missing.zip", "moved-to-nothing.html", "loop.html")),
            f"{self.origin}/outside-scope.html",
            f"{self.external_origin}/gone",
        ]
        unverified_urls = [f"{self.external_origin}/forbidden", f"{url}private/a.html"]
        anchor_urls = [f"{target_url}#no-such-id", f"{referrer_urls[0]}#no-such-id"]
        working_urls = [
            url + name for name in (*new_pages, "moved.html", "chain.html") if name != "orphan.html"
        ]
        self._add_links(referrer_urls[0], [*broken_urls, *unverified_urls, *anchor_urls, *working_urls])
        self._add_links(referrer_urls[1], [f"{url}nofollow.html"], '<a rel="nofollow" href="{}">Link</a>')
        self._add_links(referrer_urls[2], [f"{url}in-menu.html"], '<nav><a href="{}">Link</a></nav>')
        self._sitemap_urls.remove(unlisted_url)
        self._sitemap_urls += [url + name for name in new_pages]
        self._update_sitemap()
        broken_urls += [url + name for name in ("nofollow.html", "behind-nofollow.html", "in-menu.html")]
        urls_by_issue = {
            "broken_link": [*broken_urls, removed_url],
            "broken_anchor": anchor_urls,
            "redirect": [f"{url}moved.html"],
            "redirect_chain": [f"{url}chain.html"],
            "missing_title": [untitled_url],
            "duplicate_title": referrer_urls[:2],
            "missing_description": [undescribed_url],
            "duplicate_description": referrer_urls[1:3],
            "duplicate_content": [f"{url}copy-1.html", f"{url}copy-2.html"],
            "thin_content": [f"{url}stub.html"],
            "not_in_sitemap": [unlisted_url],
            "invalid_sitemap_entry": [removed_url],
            "orphan_page": [f"{url}orphan.html"],
            "unverified_link": unverified_urls,
        }
        return {(issue, each_url) for issue, urls in urls_by_issue.items() for each_url in urls}

    def plant_server_faults(self):
        """Add pages that the crawler cannot read, and return their findings."""
        sign_in_form = (
            "<title>Sign in</title><h1>Sign in to continue</h1>"
            '<form><label>Password <input type="password"></label><button>Sign in</button></form>'
        )
        self.routes |= {
            f"{ROOT_PATH}members.html": SiteResponse(sign_in_form.encode()),
            f"{ROOT_PATH}forbidden.html": SiteResponse(b"Forbidden", status=403),
            f"{ROOT_PATH}corrupt.html": SiteResponse(b"Not gzip", headers={"Content-Encoding": "gzip"}),
        }
        sign_in_url, forbidden_url, corrupt_url = (
            f"{self.url}{name}.html" for name in ("members", "forbidden", "corrupt")
        )
        self._add_links(f"{self.url}orphan.html", [sign_in_url, forbidden_url, corrupt_url])
        return {
            *(("suspect_page", url) for url in (sign_in_url, forbidden_url)),
            ("error_page", forbidden_url),
            ("failed_page", corrupt_url),
        }

    def _select_pages(self, excluded_urls):
        """Return 8 evenly spaced pages, none of which is the only referrer of another."""
        referrers = defaultdict(set)
        for page_url, links in self.read_links().items():
            for target_url in {urldefrag(link).url for link in links} - {page_url}:
                referrers[target_url].add(page_url)
        sole_referrers = {
            min(urls) for target, urls in referrers.items() if len(urls) == 1 and target.startswith(self.url)
        }
        candidates = sorted(
            url
            for url in set(self._sitemap_urls) - sole_referrers - set(excluded_urls)
            if url.endswith(".html") and not url.endswith("/index.html")
        )
        return candidates[:: len(candidates) // 8][:8]

    def _build_route(self, path, body):
        content_type = mimetypes.guess_file_type(path)[0] or "application/octet-stream"
        if content_type == "text/html":
            body = _EXTERNAL_REFERENCE_PATTERN.sub(rb"\1%b/" % self.external_origin.encode(), body)
            description = f'<meta name="description" content="Simulated description of {path}">'.encode()
            body = _TITLE_PATTERN.sub(lambda match: match[0] + description, body, count=1)
        return SiteResponse(body, content_type=content_type)

    def _find_route(self, url):
        path = unquote(urlsplit(url).path)
        return self.routes.get(f"{path}index.html" if path.endswith("/") else path) or SiteResponse(
            b"Not found", status=404
        )

    def _follow_redirects(self, url):
        for _ in range(_MAX_REDIRECTS):
            if (route := self._find_route(url)).status != 301:
                break
            url = route.headers["Location"]
        return url, route

    def _serve_request(self, handler):
        route = self._find_route(self.origin + handler.path)
        route.headers["LinkChecker"] = "1"  # Without it, LinkChecker sends at most 10 requests a second.
        route(handler)

    def _replace_markup(self, url, pattern, replacement):
        route = self._find_route(url)
        route.body, count = pattern.subn(replacement, route.body, count=1)
        assert count, f"{url} does not match {pattern.pattern}"

    def _add_links(self, page_url, urls, template='<a href="{}">Planted link</a> '):
        markup = "".join(map(template.format, urls))
        self._replace_markup(page_url, re.compile(rb"(?i)</p>|\Z"), rb"\g<0>" + markup.encode())

    def _update_sitemap(self):
        self.routes["/sitemap.xml"] = build_sitemap(*self._sitemap_urls)


def _is_page(route):
    return route.status == 200 and route.content_type == "text/html"
