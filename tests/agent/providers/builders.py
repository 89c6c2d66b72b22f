"""Builders of model requests."""

import pytest

from agent.messages import ToolResult, UserMessage, dump_message, load_message
from agent.model import ModelError, Request, ToolSchema

READ = ToolSchema(
    "read_file", "Read a file.", {"type": "object", "properties": {"path": {"type": "string"}}}
)


def ask(*messages, **more):
    history = [UserMessage(each) if isinstance(each, str) else each for each in messages or ["hi"]]
    return Request(**{"system": "Be brief.", "tools": [READ], **more}, messages=history)


async def failure_of(model, request=None):
    with pytest.raises(ModelError) as caught:
        await model.complete(request or ask())
    return caught.value


def after(reply, *earlier):
    """The next request, with the reply as it comes back from the database and its results."""
    message = load_message(dump_message(reply.message))
    results = [ToolResult(call.id, call.name, "contents") for call in message.calls]
    return ask(*(earlier or ["hi"]), message, *(results or ["and then?"]))
