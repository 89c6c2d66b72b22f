"""A run as a ShareGPT conversation, in the Hermes tool-call format."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

PREAMBLE = """You are an assistant that can call functions. These are their signatures:
<tools>
{}
</tools>
To call one, write a JSON object with its name and its arguments between tags, like this:
<tool_call>
{{"name": "the_function", "arguments": {{"an_argument": "its value"}}}}
</tool_call>
Each result comes back between <tool_response> and </tool_response>."""
NO_THOUGHT = "<think>\n</think>\n"
_TAG = re.compile(r"<(?=/?(?:think|tools|tool_call|tool_response)>)")

Redact = Callable[[str], str]


def system_turn(schemas: Iterable[Mapping[str, Any]], redact: Redact) -> dict[str, str]:
    tools = [{"type": "function", "function": schema} for schema in schemas]
    return _turn("system", PREAMBLE.format(_dumped(_redacted(tools, redact))))


def turns(
    request: str, calls: Sequence[Mapping[str, Any]], reply: str, redact: Redact
) -> list[dict[str, str]]:
    """`calls` are as a record has them. It does not say which were made together."""
    conversation = [_turn("human", _prose(request, redact))]
    for number, call in enumerate(calls, 1):
        name = redact(call["tool"])
        request_json = {"name": name, "arguments": _embedded(call["arguments"], redact)}
        content = _embedded(call["result"], redact)
        response_json = {"tool_call_id": f"call_{number}", "name": name, "content": content}
        conversation += [
            _turn("gpt", f"{NO_THOUGHT}<tool_call>\n{_dumped(request_json)}\n</tool_call>"),
            _turn("tool", f"<tool_response>\n{_dumped(response_json)}\n</tool_response>"),
        ]
    return (
        [*conversation, _turn("gpt", NO_THOUGHT + _prose(reply, redact))] if reply else conversation
    )


def _turn(speaker: str, value: str) -> dict[str, str]:
    return {"from": speaker, "value": value}


def _prose(text: str, redact: Redact) -> str:
    """A tag in someone's text must not pass for one of the format's."""
    return _TAG.sub("&lt;", redact(text))


def _dumped(value: Any) -> str:
    return _TAG.sub(r"\\u003c", json.dumps(value, ensure_ascii=False))


def _embedded(text: str, redact: Redact) -> Any:
    """A JSON object or list as itself, and anything else as text."""
    try:
        value = json.loads(text)
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
        return _redacted(value, redact) if isinstance(value, dict | list) else redact(text)
    except (ValueError, RecursionError):
        return redact(text)


def _redacted(value: Any, redact: Redact) -> Any:
    if isinstance(value, Mapping):
        return {redact(key): _redacted(each, redact) for key, each in value.items()}
    if isinstance(value, list):
        return [_redacted(each, redact) for each in value]
    text = str(value)
    return value if (clean := redact(text)) == text else clean
