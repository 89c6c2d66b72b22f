import pytest

from agent.messages import UserMessage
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
