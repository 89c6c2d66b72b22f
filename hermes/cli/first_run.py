"""The first run: asking for a model when none is set."""

import asyncio
import getpass
import signal
import sys
from collections.abc import Callable

from profiles.clock import Clock
from profiles.errors import HermesError
from profiles.home import Home
from profiles.settings.load import load_settings
from profiles.settings.schema import Settings

_CHECK_SECONDS = 120  # a local server may have to load the model first


async def ensure_model(home: Home) -> Settings:
    """The settings, with a model. Call it before any other task starts: its questions block."""
    settings = load_settings(home)
    if settings.model.name is not None:
        return settings
    remedy = (
        "No model is set. Set HERMES_BASE_URL, HERMES_API_KEY and HERMES_MODEL in the "
        f"environment or in {home.env_file}, or run `hermes` in a terminal to be asked for them."
    )
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        raise HermesError(remedy)
    home.create()
    print("No model is set yet. Any OpenAI-compatible endpoint will do.")
    answers: dict[str, str] = {}
    while True:
        try:
            answers = _ask_for_model(settings, answers)
            await _check_and_save(home, answers)
            return load_settings(home)
        except (EOFError, KeyboardInterrupt):
            raise HermesError(f"\n{remedy}") from None
        except HermesError as error:
            print(f"{error}\nTry again, or press Ctrl-C to stop.\n")


def _ask_for_model(settings: Settings, earlier: dict[str, str]) -> dict[str, str]:
    """The keys to set. Enter keeps an earlier answer, or what the settings already say."""
    model = settings.model
    answers = dict(earlier)

    def ask(key: str, question: str, read: Callable[[str], str] = input) -> None:
        if answer := _read_line(read, f"{question}: "):
            answers[key] = answer

    if known := answers.get("model.base_url") or model.base_url or model.provider:
        ask("model.base_url", f"Endpoint [{known}]")
    while not (known or "model.base_url" in answers):
        ask("model.base_url", "Endpoint, such as https://api.openai.com/v1")
    if answers.get("model.base_url") != earlier.get("model.base_url"):
        answers.pop("model.api_key", None)  # one provider's key is not sent to another
    enter = "keeps it" if "model.api_key" in answers or model.api_key else "for none"
    ask("model.api_key", f"API key (hidden; Enter {enter})", getpass.getpass)
    if known := answers.get("model.name"):
        ask("model.name", f"Model [{known}]")
    while "model.name" not in answers:
        ask("model.name", "Model")
    return answers


def _read_line(read: Callable[[str], str], prompt: str) -> str:
    # The event loop's handler only cancels a task, which would leave Ctrl-C dead at a prompt.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return read(prompt).strip()
    finally:
        signal.signal(signal.SIGINT, handler)


async def _check_and_save(home: Home, answers: dict[str, str]) -> None:
    from agent.messages import UserMessage
    from agent.model import Request
    from agent.providers.resolve import open_model
    from profiles.secrets.redaction import Redactor
    from profiles.settings.edit import Draft

    draft = Draft.of(home, answers)
    settings = draft.check().model_copy(update={"fallback_providers": ()})
    print("Checking it with one short call...")
    try:
        async with asyncio.timeout(_CHECK_SECONDS), open_model(settings, Clock()) as model:
            await model.complete(Request(messages=[UserMessage("Reply with the word OK.")]))
    except TimeoutError:
        raise HermesError(f"The model gave no answer in {_CHECK_SECONDS} seconds.") from None
    except HermesError as error:
        raise HermesError(Redactor.for_settings(settings)(str(error))) from None
    draft.save()
    print("The model answers.", *draft.notes, sep="\n")
