"""The interactive chat: a prompt that stays usable while the agent works."""

from markdown_it import MarkdownIt
from prompt_toolkit import PromptSession
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.patch_stdout import patch_stdout
from prompt_toolkit.styles import Style
from rich.console import Console
from rich.markdown import Markdown

from adapters.terminal.client import Arrival, Client
from profiles.base.tasks import cancel_on

PREVIEW_LINES = 12
GREETING = "Hermes Gateway. /help lists the commands, Ctrl-C stops a turn, Ctrl-D leaves."


class Screen:
    """The terminal's view of a conversation: a prompt, with a preview of the reply above it."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._console = Console(force_terminal=True)
        self._preview = ""
        summaries = {f"/{name}": summary for name, summary in client.commands.items()}
        self._prompt: PromptSession[str] = PromptSession(
            self._above_the_cursor,
            completer=WordCompleter(list(summaries), meta_dict=summaries, sentence=True),
            complete_while_typing=False,
            erase_when_done=True,
            style=Style.from_dict({"preview": "ansibrightblack", "prompt-sign": "bold ansicyan"}),
        )
        client.on_preview = self._show_preview

    async def run(self) -> None:
        self._console.print(GREETING, style="dim", highlight=False)
        with patch_stdout(raw=True):
            await cancel_on(self._read_input(), self._show_arrivals())

    async def _read_input(self) -> None:
        while True:
            try:
                text = await self._prompt.prompt_async()
            except KeyboardInterrupt:
                text = "/stop" if self._preview else ""
            except EOFError:
                return
            if text.strip() in ("/exit", "/quit"):
                return
            if text.strip():
                self._console.print(f"> {text}", style="bold", markup=False, highlight=False)
                self._client.say(text, steers=True)

    async def _show_arrivals(self) -> None:
        while True:
            await self._client.receive(self._show)

    def _show(self, arrival: Arrival) -> None:
        if arrival.purpose != "notice":
            self._show_preview("")
        style = "red" if arrival.purpose == "failure" else "none"
        self._console.print(_markdown(arrival.text, style), "")

    def _show_preview(self, text: str) -> None:
        self._preview = text
        self._prompt.app.invalidate()

    def _above_the_cursor(self) -> StyleAndTextTuples:
        lines = self._preview.splitlines()[-PREVIEW_LINES:]
        return [
            ("class:preview", "".join(f"{line}\n" for line in lines)),
            ("class:prompt-sign", "> "),
        ]


def _markdown(text: str, style: str) -> Markdown:
    # rich's own parser drops whatever looks like HTML, and joins single lines.
    markdown = Markdown("", style=style, hyperlinks=False)
    markdown.parsed = MarkdownIt(options_update={"html": False}).enable("table").parse(text)
    for token in markdown.parsed:
        for child in token.children or ():
            child.type = "hardbreak" if child.type == "softbreak" else child.type
    return markdown
