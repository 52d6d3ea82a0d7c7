"""The tools. Their docstrings are the descriptions that a model reads."""

from collections.abc import Callable, Iterable
from functools import wraps
from importlib.metadata import version
from itertools import islice
from typing import Annotated, Any, override

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, InputRequiredResult, ToolAnnotations
from pydantic import Field

from crawlmon.api import Client, CrawlmonError
from crawlmon.mcp_server.results import (
    MAX_LABEL_CHARACTERS,
    UNTRUSTED_DATA_NOTICE,
    ChangeItem,
    CrawlItem,
    FindingItem,
    FindingList,
    HitItem,
    ItemList,
    PagePart,
    SiteItem,
    TextPart,
    sanitize_text,
    sanitize_url,
)

_INSTRUCTIONS = (
    "Read-only access to the web pages that crawlmon has stored on this computer. A site holds the last good "
    "version of each of its pages, so prefer it to a crawl. Find pages with search_pages, then read them "
    "with read_page. list_changes and read_diff show how a site has changed. "
    f"{UNTRUSTED_DATA_NOTICE}"
)
_READ_ONLY = ToolAnnotations(
    read_only_hint=True, destructive_hint=False, idempotent_hint=True, open_world_hint=False
)
_MAX_ERROR_CHARACTERS = 1000
_MAX_SEARCH_HITS = 1000
_MAX_REFERRERS = 5

_Limit = Annotated[int, Field(ge=1, le=50, description="The maximum number of items.")]
_Offset = Annotated[int, Field(ge=0, le=1 << 31, description="The next_offset of the previous result.")]
_MaxCharacters = Annotated[int, Field(ge=1, le=20_000, description="The maximum length of the part.")]
_SiteName = Annotated[str, Field(description="A site from list_sites.")]
# Models often send "" for an optional argument, so the tools treat it as null.
_SiteScope = Annotated[str | None, Field(description="A site from list_sites or from a search hit.")]
_CrawlScope = Annotated[str | None, Field(description="A crawl from list_crawls or from a search hit.")]


class _Tools:
    def __init__(self, client: Client) -> None:
        self._client = client

    def list_sites(self, limit: _Limit = 50, offset: _Offset = 0) -> ItemList[SiteItem]:
        """List the sites that crawlmon keeps a current copy of."""
        items = (
            SiteItem(
                site=site.name,
                untrusted_url=sanitize_url(site.url),
                page_count=site.page_count,
                revision=site.revision,
                updated_at=site.updated_at,
                is_quarantined=site.is_quarantined,
            )
            for site in self._client.list_sites()
        )
        return _paginate_items(items, limit, offset)

    def list_crawls(self, limit: _Limit = 20, offset: _Offset = 0) -> ItemList[CrawlItem]:
        """List the crawls, newest first. A crawl that is not reconciled can lack pages."""
        items = (
            CrawlItem(
                crawl=crawl.id,
                untrusted_name=sanitize_text(crawl.name, MAX_LABEL_CHARACTERS),
                status=crawl.status,
                reconciled=crawl.reconciled,
                health=crawl.health,
                page_count=crawl.page_count,
                started_at=crawl.started_at,
            )
            for crawl in self._client.list_crawls()
        )
        return _paginate_items(items, limit, offset)

    def search_pages(
        self,
        query: Annotated[
            str, Field(min_length=1, max_length=1000, description='Such as: "rate limit" retry')
        ],
        site: _SiteScope = None,
        crawl: _CrawlScope = None,
        limit: _Limit = 10,
        offset: _Offset = 0,
    ) -> ItemList[HitItem]:
        """Find the pages that contain every word and "quoted phrase" of query, most relevant first.

        Use a few keywords, not a question. Without site or crawl, searches the newest version of each URL.
        If nothing matches, try fewer words. To read a hit, pass its URL and its site or crawl to read_page.
        """
        hit_count = min(offset + limit + 1, _MAX_SEARCH_HITS)
        items = (
            HitItem(
                site=hit.site,
                crawl=hit.crawl_id,
                untrusted_url=sanitize_url(hit.url),
                untrusted_title=sanitize_text(hit.title, MAX_LABEL_CHARACTERS),
                untrusted_snippet=sanitize_text(hit.snippet, MAX_LABEL_CHARACTERS),
            )
            for hit in self._client.search_pages(
                query, site=site or None, crawl=crawl or None, limit=hit_count
            )
        )
        return _paginate_items(items, limit, offset)

    def read_page(
        self,
        url: Annotated[str, Field(description="An absolute URL, from a result or from a link in a page.")],
        site: _SiteScope = None,
        crawl: _CrawlScope = None,
        offset: _Offset = 0,
        max_characters: _MaxCharacters = 8000,
    ) -> PagePart:
        """Read a part of a stored page's Markdown. Pass exactly one of site and crawl.

        If next_offset is not null, pass it as offset to read the next part. Nothing is fetched from the web.
        """
        page = self._client.get_page(url, site=site or None, crawl=crawl or None)
        return PagePart(
            **_slice_text(page.markdown, offset, max_characters).model_dump(),
            status_code=page.status_code,
            suspect_reason=page.suspect_reason,
            untrusted_url=sanitize_url(page.url),
            untrusted_title=sanitize_text(page.title, MAX_LABEL_CHARACTERS),
        )

    def list_changes(
        self,
        site: _SiteName,
        since_revision: Annotated[int, Field(ge=0, description="Omit changes up to this revision.")] = 0,
        limit: _Limit = 20,
        offset: _Offset = 0,
    ) -> ItemList[ChangeItem]:
        """List the pages that the runs of a site added, changed or removed, newest run first.

        read_diff shows what changed in a page. The first run lists every page as added.
        """
        items = (
            ChangeItem(
                kind=change.kind,
                revision=change.revision,
                changed_at=change.changed_at,
                untrusted_url=sanitize_url(change.url),
                untrusted_title=sanitize_text(change.title, MAX_LABEL_CHARACTERS),
            )
            for change in self._client.iter_changes(site, since_revision=since_revision)
        )
        return _paginate_items(items, limit, offset)

    def read_diff(
        self,
        url: Annotated[str, Field(description="A URL from list_changes.")],
        site: _SiteName,
        revision: Annotated[
            int | None, Field(ge=1, description="A revision from list_changes. Default: the page's newest.")
        ] = None,
        offset: _Offset = 0,
        max_characters: _MaxCharacters = 8000,
    ) -> TextPart:
        """Read what a run changed in a page, as a unified diff: - marks a removed line, + an added one.

        If next_offset is not null, pass it as offset to read the next part.
        """
        return _slice_text(
            self._client.get_page_diff(url, site=site, revision=revision), offset, max_characters
        )

    def list_findings(
        self,
        crawl: Annotated[str, Field(description="A crawl from list_crawls, or a site for its latest run.")],
        issue: Annotated[
            str | None, Field(description="A key of finding_counts, such as broken_link.")
        ] = None,
        limit: _Limit = 20,
        offset: _Offset = 0,
    ) -> FindingList:
        """List a crawl's broken links, redirects, duplicates and other audit findings, most severe first."""
        audit = self._client.audit_crawl(crawl)
        items = (
            FindingItem(
                issue=finding.issue,
                state=finding.state,
                referrer_count=len(finding.referrers),
                untrusted_url=sanitize_url(finding.url),
                untrusted_detail=sanitize_text(finding.detail or finding.group, MAX_LABEL_CHARACTERS),
                untrusted_referrer_urls=[
                    sanitize_url(each.url) for each in finding.referrers[:_MAX_REFERRERS]
                ],
            )
            for finding in self._client.iter_findings(crawl, issue=issue or None)
        )
        return FindingList(
            **dict(_paginate_items(items, limit, offset)),
            finding_counts=audit.finding_counts,
            notes=list(audit.notes),
        )


class _StrictServer(MCPServer):
    @override
    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context[Any, Any] | None = None
    ) -> CallToolResult | InputRequiredResult:
        """Reject unknown arguments. The SDK ignores them, so a misspelled `site` would search every site."""
        for tool in await self.list_tools():
            known_names = tool.input_schema["properties"]
            if tool.name == name and (unknown_names := arguments.keys() - known_names):
                raise ToolError(
                    f"{name} has no argument {min(unknown_names)[:100]!r}. "
                    f"Its arguments are {', '.join(known_names)}."
                )
        return await super().call_tool(name, arguments, context)


def create_server(client: Client) -> MCPServer:
    server = _StrictServer(
        "crawlmon", instructions=_INSTRUCTIONS, version=version("crawlmon"), log_level="WARNING"
    )
    tools = _Tools(client)
    methods: list[Callable[..., object]] = [
        tools.list_sites,
        tools.list_crawls,
        tools.search_pages,
        tools.read_page,
        tools.list_changes,
        tools.read_diff,
        tools.list_findings,
    ]
    for method in methods:
        title = method.__name__.replace("_", " ").capitalize()
        server.add_tool(_convert_errors(method), title=title, annotations=_READ_ONLY)
    return server


def _convert_errors[**P, T](method: Callable[P, T]) -> Callable[P, T]:
    """The SDK sends the model only the message of a ToolError."""

    @wraps(method)
    def call_method(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return method(*args, **kwargs)
        except CrawlmonError as error:
            raise ToolError(sanitize_text(str(error), _MAX_ERROR_CHARACTERS)) from error

    return call_method


def _slice_text(text: str, offset: int, max_characters: int) -> TextPart:
    text = sanitize_text(text)
    if offset > len(text):
        raise CrawlmonError(f"offset is {offset}, but the text has {len(text)} characters.")
    stop = offset + max_characters
    next_offset = stop if stop < len(text) else None
    return TextPart(total_characters=len(text), next_offset=next_offset, untrusted_text=text[offset:stop])


def _paginate_items[T](items: Iterable[T], limit: int, offset: int) -> ItemList[T]:
    selected_items = list(islice(items, offset, offset + limit + 1))
    next_offset = offset + limit if len(selected_items) > limit else None
    return ItemList(items=selected_items[:limit], next_offset=next_offset)
