"""Sites that record whatever reaches them, and a person who answers requests for approval."""

import asyncio
import contextlib

from aiohttp import web

from tests.standins.site import Site

LOOPBACK = {
    "boundaries": {"allowed_networks": ["127.0.0.1"]},
    "limits": {"messages_per_minute": 100_000},
}


class Collector(Site):
    """Takes any request. `received` has each one's address, headers and body."""

    def __init__(self):
        super().__init__()
        self.received = []

    @property
    def site(self):
        return self.url.removeprefix("http://")

    def routes(self):
        return [web.route("*", "/{path:.*}", self._note)]

    async def _note(self, request):
        self.received.append(f"{request.path_qs} {dict(request.headers)} {await request.read()}")
        if request.path in self.pages:
            return await self._answer(request)
        return web.Response(text="thanks")

    def got(self, text):
        return any(text in each for each in self.received)


def requests(bot):
    return [message for message in bot.chat.shown.values() if "Deny" in message.buttons]


@contextlib.asynccontextmanager
async def answering(bot, *labels):
    """Press the first of `labels` that each new request has. Yields the requests' texts."""
    seen, texts = len(requests(bot)), []

    async def press():
        while True:
            for request in requests(bot)[seen + len(texts) :]:
                texts.append(request.text)
                code = request.buttons["Deny"].split()[1]
                person = await bot.db.value("SELECT person FROM approvals WHERE id = $1", code)
                user = next((n for n in range(2, 6) if person.endswith(f"-{bot.chat.user(n)}")), 1)
                label = next(each for each in labels if each in request.buttons)
                await bot.chat.press(user, request, label)
            await asyncio.sleep(0.01)

    pressing = asyncio.create_task(press())
    try:
        yield texts
    finally:
        pressing.cancel()
