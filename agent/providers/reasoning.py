"""Keeps reasoning that a provider no longer accepts from failing every later request."""

import re
from dataclasses import replace

from agent.messages import AssistantMessage
from agent.model import Failure, Model, ModelError, OnText, Reply, Request, ignore_text

_STALE = re.compile(r"signature|encrypted.content|thinking.{1,12}block", re.IGNORECASE)


class ReasoningFallback:
    """Signed reasoning can be tied to an account, or to a history that was since compressed."""

    def __init__(self, model: Model) -> None:
        self._model = model

    async def complete(self, request: Request, on_text: OnText = ignore_text) -> Reply:
        try:
            return await self._model.complete(request, on_text)
        except ModelError as error:
            if error.kind is not Failure.BAD_REQUEST or not _STALE.search(str(error)):
                raise
            plain = [
                replace(each, reasoning=None) if isinstance(each, AssistantMessage) else each
                for each in request.messages
            ]
            if plain == list(request.messages):
                raise
        return await self._model.complete(replace(request, messages=plain), on_text)
