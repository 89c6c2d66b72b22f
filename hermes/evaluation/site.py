"""The web of an evaluation: a task's pages, and a search that finds them, on loopback."""

import contextlib
import re
from collections.abc import AsyncIterator, Mapping

from aiohttp import web

from hermes.evaluation.tasks import SITE

HOST = "127.0.0.1"


@contextlib.asynccontextmanager
async def serving(pages: Mapping[str, str]) -> AsyncIterator[str]:
    """Yields the address. `/search` answers as SearXNG does, with titles and no content."""

    async def respond(request: web.Request) -> web.Response:
        if request.path == "/search":
            found = [{"url": root + path, "title": _title(html)} for path, html in pages.items()]
            return web.json_response({"results": found})
        if request.path not in pages:
            return web.Response(status=404, text="Not found")
        return web.Response(text=pages[request.path].replace(SITE, root), content_type="text/html")

    app = web.Application()
    app.router.add_get("/{path:.*}", respond)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, HOST, 0).start()
        root = f"http://{HOST}:{runner.addresses[0][1]}"
        yield root
    finally:
        await runner.cleanup()


def _title(html: str) -> str:
    found = re.search(r"<h1>(.*?)</h1>", html)
    return found[1] if found else ""
