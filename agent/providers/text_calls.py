"""The Hermes convention, for models that write their tool calls as text in `<tool_call>` tags."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from agent.call_repair import name_meant
from agent.messages import AssistantMessage, Message, ToolCall, ToolResult, UserMessage
from agent.model import Failure, Model, OnText, Reply, Request, ignore_text
from agent.providers.failures import failure
from agent.providers.history import alternating
from agent.providers.replies import LENGTH_NOTE, clean, clean_arguments, new_call_id, parse_object
from profiles.settings.models import ModelSettings

OPEN, CLOSE = "<tool_call>", "</tool_call>"
# In the terms on which such models were trained. With others, a small one leaves out the tags.
INSTRUCTIONS = """\
### Tools

Call functions to do what the user asks. Their signatures are in the <tools></tools> XML tags:

<tools>
{tools}
</tools>

Return each function call as a json object, with its name and arguments, inside \
<tool_call></tool_call> XML tags:
<tool_call>
{{"name": <function-name>, "arguments": <args-json-object>}}
</tool_call>"""
NO_MORE_CALLS = "Answer in plain text now, without calling a tool."

_TAG = re.compile(r"</?tool_(?:call|response)>")
_CALL_START = re.compile(rf"{OPEN}\s*(?:```(?:json)?\s*)?(?=[{{<])|<tool_response>")
_FENCE = re.compile(r"\A```(?:json)?\s*|\s*```\Z")
_SCHEMA = re.compile(r'^{"name": "([\w-]+)", "description": ', re.MULTILINE)
_NAME = re.compile(r"""(?:["']name["']\s*:\s*["']|<function=)([\w.-]+)""")


class TextCalls:
    """A model whose tools are described in the prompt, and whose calls are parsed from text."""

    def __init__(self, model: Model, settings: ModelSettings) -> None:
        self._model = model
        self._settings = settings

    async def complete(self, request: Request, on_text: OnText = ignore_text) -> Reply:
        reply = await self._model.complete(as_text(request), _hiding_calls(on_text))
        if not request.tools:
            return reply
        text, calls = _read_calls(reply.message.text, request)
        if calls and reply.message.text.endswith(LENGTH_NOTE):
            raise failure(Failure.CUT_OFF, self._settings, "it reached the length limit")
        calls = calls if request.may_call_tools else ()
        if not text and not calls:
            raise failure(Failure.EMPTY, self._settings)
        return replace(reply, message=replace(reply.message, text=text, calls=calls))


class NativeCalls:
    """A model with native tool calls. One that it writes as text instead is taken as a call."""

    def __init__(self, model: Model, settings: ModelSettings) -> None:
        self._model = model
        self._settings = settings

    async def complete(self, request: Request, on_text: OnText = ignore_text) -> Reply:
        reply = await self._model.complete(request, _hiding_calls(on_text))
        text, calls = _read_calls(reply.message.text, request)
        if reply.message.calls or not calls or _is_quotation(reply.message.text, request):
            return reply
        if text and (_goes_on(reply.message.text) or not _is_tool(calls[0].name, request)):
            return reply  # an example in an explanation
        if not request.may_call_tools:
            if not text:
                raise failure(Failure.EMPTY, self._settings)
            calls = ()
        elif reply.message.text.endswith(LENGTH_NOTE):
            raise failure(Failure.CUT_OFF, self._settings, "it reached the length limit")
        return replace(reply, message=replace(reply.message, text=text, calls=calls))


def _is_quotation(text: str, request: Request) -> bool:
    """Whether the model shows a call without making it: as an example, or from a file or a page."""
    if not request.tools:
        return True
    if start := _CALL_START.search(text):
        if text[: start.start()].count("`") % 2:
            return True
        text = text[start.end() :].partition(CLOSE)[0]
    written = _letters_and_digits(_FENCE.sub("", text))
    read = (each.text for each in request.messages if not isinstance(each, AssistantMessage))
    return any(written in _letters_and_digits(each) for each in read)


def _goes_on(text: str) -> bool:
    """Whether prose follows the calls. A model that makes one stops, or invents its result."""
    _, closed, rest = text.partition("<tool_response>")[0].rpartition(CLOSE)
    return bool(closed and OPEN not in rest and re.search(r"\w", rest.removesuffix(LENGTH_NOTE)))


def _letters_and_digits(text: str) -> str:
    return re.sub(r"\W", "", re.sub(r"(?m)^\s*\d+\b", "", text))  # without line numbers


def _hiding_calls(on_text: OnText) -> OnText:
    """Show the text up to anything that is a call, or may yet become one."""

    def show(text: str) -> None:
        start = text.lstrip()[:7]
        if start.startswith("{") or "```json".startswith(start):
            return
        text = _TAG.split(text, maxsplit=1)[0]
        before, bracket, rest = text.rpartition("<")
        rest = rest.removeprefix("/")
        if bracket and ("tool_call".startswith(rest) or "tool_response".startswith(rest)):
            text = before
        if text.strip():
            on_text(text)

    return show


def as_text(request: Request) -> Request:
    """The request with its tools, calls and results written into the text."""
    messages = [_written(message) for message in request.messages]
    system = request.system
    if request.tools:
        functions = (
            {"name": tool.name, "description": tool.description, "parameters": {**tool.parameters}}
            for tool in request.tools
        )
        tools = "\n".join(_json({"type": "function", "function": each}) for each in functions)
        system = f"{system}\n\n{INSTRUCTIONS.format(tools=tools)}".strip()
        if not request.may_call_tools:
            messages.append(UserMessage(NO_MORE_CALLS))
    return replace(request, system=system, messages=alternating(messages), tools=())


def _written(message: Message) -> Message:
    match message:
        case AssistantMessage(text, calls):
            for call in calls:
                written = {"name": call.name, "arguments": parse_object(call.arguments) or {}}
                text += f"\n{OPEN}\n{_json(written)}\n{CLOSE}"
            return replace(message, text=text.strip(), calls=())
        case ToolResult(name=name, text=text):
            result = _json({"name": name, "content": text})
            return UserMessage(f"<tool_response>\n{result}\n</tool_response>")
    return message


def _json(value: object) -> str:
    """JSON in which a tag from a file or a page cannot pass for one of ours."""
    return _TAG.sub(lambda tag: "\\u003c" + tag[0][1:], json.dumps(value, ensure_ascii=False))


def _read_calls(text: str, request: Request) -> tuple[str, tuple[ToolCall, ...]]:
    """The text before the first call, and the calls."""
    if (bare := parse_object(_FENCE.sub("", text))) is not None:
        call = _call(bare)
        is_call = "arguments" in bare or "parameters" in bare or "function" in bare
        return ("", (call,)) if is_call and _is_tool(call.name, request) else (text, ())
    first = _CALL_START.search(text)
    calls = tuple(_tagged_calls(text))
    if first and calls:
        return text[: first.start()].strip(), calls
    return ("", ()) if text == OPEN else (text, ())


def _is_tool(name: str, request: Request) -> bool:
    """Whether the request lists it, or a result has shown its schema, as for a rare tool."""
    results = (each.text for each in request.messages if isinstance(each, ToolResult))
    found = {name for text in results for name in _SCHEMA.findall(text)}
    return name_meant(name, found | {tool.name for tool in request.tools}) is not None


def _tagged_calls(text: str) -> Iterator[ToolCall]:
    end = 0
    # A model that runs on invents its results, and the calls after those rest on nothing.
    while (start := _CALL_START.search(text, end)) and start[0].startswith(OPEN):
        try:
            written, end = json.JSONDecoder(strict=False).raw_decode(text, start.end())
            yield _call(written)
        except (ValueError, RecursionError):
            broken = text[start.end() :].partition(CLOSE)[0]
            end = start.end() + len(broken)
            name = _NAME.search(broken)
            yield ToolCall(new_call_id(), name[1] if name else "unnamed", broken.strip())


def _call(written: dict[str, object]) -> ToolCall:
    if isinstance(inner := written.get("function"), dict):
        written = inner
    arguments = written.get("arguments", written.get("parameters")) or {}
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    name = clean(str(written.get("name") or "unnamed"))
    return ToolCall(new_call_id(), name, clean_arguments(text))
