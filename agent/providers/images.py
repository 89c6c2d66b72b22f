"""The fallback for images that a model refuses, which would fail every later request."""

from dataclasses import replace

from agent.messages import Image, Message, UserMessage
from agent.model import Model, OnText, Reply, Request, ignore_text
from agent.providers.failures import ImagesRefused

NOTE = "[An image was sent here, but this model could not take it.]"


class ImageFallback:
    """A model that retries with a note in place of each refused image."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._no_vision = False
        self._refused: set[int] = set()  # hashes, so that the images themselves are not kept

    async def complete(self, request: Request, on_text: OnText = ignore_text) -> Reply:
        refused: set[int] = set()
        no_vision = False
        while True:
            messages = [self._without(message, refused) for message in request.messages]
            try:
                reply = await self._model.complete(replace(request, messages=messages), on_text)
            except ImagesRefused as error:
                images = [i for m in messages if isinstance(m, UserMessage) for i in m.images]
                if not images:
                    raise
                # When one image is at fault, it is likeliest the newest: the others have passed.
                no_vision = error.all_images
                refused.update(map(hash, images if no_vision else images[-1:]))
            else:
                # Only an answer without the images shows that they were the cause.
                self._no_vision |= no_vision
                self._refused |= refused
                return reply

    def _without(self, message: Message, refused: set[int]) -> Message:
        if not isinstance(message, UserMessage) or not message.images:
            return message
        kept = tuple(i for i in message.images if self._accepts(i) and hash(i) not in refused)
        notes = [NOTE] * (len(message.images) - len(kept))
        return replace(message, text="\n".join([message.text, *notes]), images=kept)

    def _accepts(self, image: Image) -> bool:
        return not self._no_vision and hash(image) not in self._refused
