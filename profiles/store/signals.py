"""Wake-ups, so that nothing has to poll the database."""

import asyncio
import contextlib
from collections.abc import Iterator


class Signals:
    """A signal carries nothing but its topic: whoever wakes reads the database for the rest."""

    def __init__(self) -> None:
        self._listeners: dict[str, set[asyncio.Event]] = {}

    @contextlib.contextmanager
    def listen(self, topic: str, event: asyncio.Event | None = None) -> Iterator[asyncio.Event]:
        """Yield an event that is set by each signal on `topic`."""
        event = event or asyncio.Event()
        self._listeners.setdefault(topic, set()).add(event)
        try:
            yield event
        finally:
            self._listeners[topic].remove(event)
            if not self._listeners[topic]:
                del self._listeners[topic]

    def send(self, topic: str) -> None:
        for event in self._listeners.get(topic, ()):
            event.set()
