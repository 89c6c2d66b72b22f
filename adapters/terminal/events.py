"""A turn's events, as they cross the socket."""

from dataclasses import asdict, replace

from adapters.control_socket import Json
from agent.events import Drafted, Event, Planned, Step, ToolFinished, ToolStarted, Waiting
from agent.messages import ToolCall, ToolResult

MAX_RESULT = 8000  # characters, which a person may want to glance at


def encode(event: Event) -> Json:
    if isinstance(event, ToolFinished) and len(text := event.result.text) > MAX_RESULT:
        event = ToolFinished(replace(event.result, text=f"{text[:MAX_RESULT]}…"))
    return {"event": type(event).__name__, **asdict(event)}


def decode(line: Json) -> Event:
    match line["event"]:
        case "Drafted":
            return Drafted(line["text"])
        case "ToolStarted":
            return ToolStarted(ToolCall(**line["call"]))
        case "ToolFinished":
            return ToolFinished(ToolResult(**line["result"]))
        case "Planned":
            return Planned(tuple(Step(**step) for step in line["steps"]))
    return Waiting()
