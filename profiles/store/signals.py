"""Wake-ups, so that nothing has to poll the database."""

import asyncio
import contextlib
from collections.abc import Iterator


class Signals:
    """Wake-ups by topic. A signal carries no data: whoever wakes reads the database."""

    def __init__(self) -> None:
        self._listeners: dict[str, set[asyncio.Event]] = {}
        self._recorded: list[set[str]] = []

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

    @contextlib.contextmanager
    def recording(self) -> Iterator[set[str]]:
        """Yield a set that gains each topic that is signalled, for passing them on."""
        self._recorded.append(topics := set[str]())
        try:
            yield topics
        finally:
            self._recorded.pop()

    def send(self, topic: str) -> None:
        for topics in self._recorded:
            topics.add(topic)
        for event in self._listeners.get(topic, ()):
            event.set()
