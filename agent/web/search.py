"""Web search through SearXNG, Brave or DuckDuckGo, whichever the settings choose."""

import html
import json
import re
from dataclasses import dataclass
from html.parser import HTMLParser
from urllib.parse import parse_qs

from yarl import URL

from agent.safety.egress import Egress
from agent.web.download import Download, download
from profiles.base.errors import HermesError
from profiles.base.threads import in_thread
from profiles.settings.sections import WebSettings

RESULTS = 8
DUCKDUCKGO = "https://html.duckduckgo.com"


@dataclass
class SearchResult:
    title: str
    url: str
    snippet: str = ""


async def search(settings: WebSettings, egress: Egress, query: str) -> str:
    if settings.searxng_url:
        results = await _searxng(egress, settings.searxng_url, query)
    elif key := settings.brave_api_key:
        results = await _brave(egress, settings.brave_url, key.get_secret_value(), query)
    else:
        results = await _duckduckgo(egress, settings.duckduckgo_url, query)
    on_the_web = [each for each in results if each.url.startswith(("http://", "https://"))]
    entries = (
        f"{_line(each.title, 200)}\n{_line(each.url, 1000)}\n{_line(each.snippet, 400)}".strip()
        for each in on_the_web[:RESULTS]
    )
    return "\n\n".join(entries) or "Nothing was found. Try other words."


async def _searxng(egress: Egress, root: str, query: str) -> list[SearchResult]:
    url = URL(f"{root.removesuffix('/search')}/search").with_query(q=query, format="json")
    page = await download(egress, url, trusted=True)
    if page.status == 403:
        raise HermesError("SearXNG refused. The owner must add json to its search.formats.")
    return _json_results("SearXNG", page, ("results",), "content")


async def _brave(egress: Egress, root: str, key: str, query: str) -> list[SearchResult]:
    url = URL(f"{root}/res/v1/web/search").with_query(q=query, count=RESULTS)
    headers = {"X-Subscription-Token": key, "Accept": "application/json"}
    page = await download(egress, url, trusted=True, headers=headers)
    return [
        SearchResult(_without_markup(each.title), each.url, _without_markup(each.snippet))
        for each in _json_results("Brave", page, ("web", "results"), "description")
    ]


async def _duckduckgo(egress: Egress, root: str | None, query: str) -> list[SearchResult]:
    # The owner did not choose the default, so the allowed domains apply to it.
    url = URL(f"{root or DUCKDUCKGO}/html/").with_query(q=query)
    page = await download(egress, url, trusted=root is not None)
    parser = _DuckDuckGoPage()
    await in_thread(egress.person, parser.feed, page.data.decode(errors="replace"))
    if page.status != 200 or parser.challenged:
        raise HermesError(
            f"DuckDuckGo turned the search away (status {page.status}). Try again later; "
            "the owner can set web.searxng_url or web.brave_api_key instead."
        )
    return [each for each in parser.results if "duckduckgo.com/y.js" not in each.url]  # adverts


def _json_results(
    provider: str, page: Download, path: tuple[str, ...], snippet: str
) -> list[SearchResult]:
    if page.status != 200:
        body = _line(page.data[:1000].decode(errors="replace"), 300)
        raise HermesError(f"{provider} answered {page.status}: {body}")
    try:
        found = json.loads(page.data)
        for key in path:
            found = found.get(key) or {}
        fields = ("title", "url", snippet)
        return [SearchResult(*(str(each.get(name) or "") for name in fields)) for each in found]
    except (ValueError, AttributeError, TypeError, RecursionError):
        raise HermesError(
            f"{provider}'s answer holds no search results. The owner should check its address."
        ) from None


class _DuckDuckGoPage(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.results: list[SearchResult] = []
        self.challenged = False
        self._in_title = self._in_snippet = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = dict(attrs)
        classes = (attributes.get("class") or "").split()
        self.challenged |= any(name.startswith("anomaly-modal") for name in classes)
        if "result__a" in classes:
            link = attributes.get("href") or ""
            wrapped = parse_qs(link.partition("?")[2]).get("uddg")
            self.results.append(SearchResult("", wrapped[0] if wrapped else link))
            self._in_title = True
        elif "result__snippet" in classes and self.results:
            self._in_snippet = True

    def handle_endtag(self, tag: str) -> None:
        if tag in ("a", "div"):
            self._in_title = self._in_snippet = False

    def handle_data(self, data: str) -> None:
        if self._in_title:
            self.results[-1].title += data
        elif self._in_snippet:
            self.results[-1].snippet += data


def _without_markup(text: str) -> str:
    return html.unescape(re.sub(r"</?strong>", "", text))


def _line(text: str, length: int) -> str:
    return " ".join(text.split())[:length]
