"""Questions in a terminal. They block, so ask while no other task runs."""

import getpass
import signal
import sys
from collections.abc import Callable


def in_a_terminal() -> bool:
    return bool(sys.stdin and sys.stdin.isatty() and sys.stdout.isatty())


def ask(question: str, default: str | None = None) -> str:
    """Enter gives `default`. Without one, it asks until there is an answer."""
    prompt = f"{question} [{default}]: " if default else f"{question}: "
    while not (answer := _read_line(input, prompt) or default):
        pass
    return answer


def ask_secret(question: str, enter: str) -> str:
    return _read_line(getpass.getpass, f"{question} (hidden; Enter {enter}): ")


def confirm(question: str, *, default: bool) -> bool:
    while True:
        answer = _read_line(input, f"{question} [{'Y/n' if default else 'y/N'}]: ").lower()
        if answer in ("", "y", "yes", "n", "no"):
            return answer.startswith("y") if answer else default


def _read_line(read: Callable[[str], str], prompt: str) -> str:
    # The event loop's handler only cancels a task, which would leave Ctrl-C dead at a prompt.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return read(prompt).strip()
    finally:
        signal.signal(signal.SIGINT, handler)
