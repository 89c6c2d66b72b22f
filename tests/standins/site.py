"""A web site that serves what a test puts in `pages`."""

from aiohttp import web

from tests.standins.server import Server


class Site(Server):
    def __init__(self):
        self.pages = {}
        self.requests = []

    def serve(self, path, body=b"", kind="text/plain", status=200, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        body = body.encode() if isinstance(body, str) else body
        self.pages[path] = (body, status, {"Content-Type": kind, **headers})
        return self.url + path

    def routes(self):
        return [web.get("/{path:.*}", self._answer)]

    async def _answer(self, request):
        self.requests.append(request)
        page = self.pages[request.path]
        if callable(page):
            return await page(request)
        body, status, headers = page
        return web.Response(body=body, status=status, headers=headers)
