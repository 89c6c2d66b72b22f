"""The process's log."""

import logging
from collections.abc import Callable

OUR_PACKAGES = ("hermes", "gateway", "adapters", "cron", "agent", "profiles")


class _Redacting(logging.Formatter):
    def __init__(self, redact: Callable[[str], str]) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")
        self._redact = redact

    def format(self, record: logging.LogRecord) -> str:
        return self._redact(super().format(record)).rstrip()


def log_to_stderr(redact: Callable[[str], str], level: int) -> None:
    """Libraries are heard from warnings up; `level` is for our own packages."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Redacting(redact))
    logging.basicConfig(handlers=[handler], level=max(level, logging.WARNING))
    for name in OUR_PACKAGES:
        logging.getLogger(name).setLevel(level)
