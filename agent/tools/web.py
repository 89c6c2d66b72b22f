"""`web_extract` and `web_search`. All that they return is untrusted, errors included."""

import asyncio
from typing import Annotated, Any

from pydantic import BeforeValidator

from agent.apart import Apart
from agent.safety.egress import Egress
from agent.tool import Action, Arguments, Effect, Output, Tool, ToolContext
from profiles.errors import HermesError
from profiles.fair_share import FairShare
from profiles.settings.web import WebSettings

MAX_URLS = 5
MAX_CHARACTERS = 20_000  # for one call, shared among its pages
MAX_PAGES_AT_ONCE = 16  # in the whole process, since each is held in memory


class WebExtract(Arguments):
    urls: Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
    offset: int = 0


class WebSearch(Arguments):
    query: str


def web_tools(settings: WebSettings, egress: Egress) -> list[Tool[Any]]:
    apart, slots = Apart(), FairShare(MAX_PAGES_AT_ONCE)

    async def read(person: str, url: str, offset: int, size: int) -> Output:
        from agent.web.pages import read_page

        try:
            async with slots.slot(person):
                text = await read_page(egress.of(person), apart, url, offset, size)
            return Output(f"[{url}]\n{text}")
        except HermesError as error:
            return Output(f"[{url}]\nError: {error}", failed=True)

    async def extract(arguments: WebExtract, context: ToolContext) -> Output:
        urls = list(dict.fromkeys(arguments.urls))
        if not 0 < len(urls) <= MAX_URLS or arguments.offset < 0:
            raise HermesError(f"Give 1 to {MAX_URLS} urls, and an offset that is not negative.")
        person, size = context.identity.person, MAX_CHARACTERS // len(urls)
        async with asyncio.TaskGroup() as tasks:
            reading = [tasks.create_task(read(person, url, arguments.offset, size)) for url in urls]
        pages = [task.result() for task in reading]
        text = "\n\n".join(page.text for page in pages)
        return Output(text, failed=all(page.failed for page in pages), untrusted=True)

    async def find(arguments: WebSearch, context: ToolContext) -> Output:
        from agent.web.search import search

        if not (query := arguments.query.strip()):
            raise HermesError("The query is empty. Give some words to search for.")
        try:
            found = await search(settings, egress.of(context.identity.person), query)
            return Output(found, untrusted=True)
        except HermesError as error:
            return Output(f"Error: {error}", failed=True, untrusted=True)

    return [
        Tool(
            name="web_extract",
            description=f"Read up to {MAX_URLS} web pages or PDFs as text.",
            arguments=WebExtract,
            handler=extract,
            action=Action(Effect.READ, "web"),
        ),
        Tool(
            name="web_search",
            description="Search the web.",
            arguments=WebSearch,
            handler=find,
            action=Action(Effect.READ, "web"),
        ),
    ]
