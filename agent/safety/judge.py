"""The judging model, which sees one call and nothing of the conversation."""

import logging

from agent.context.prompt import template
from agent.messages import UserMessage
from agent.meter import ModelMeter
from agent.model import Request
from agent.tool import Invocation
from profiles.base.errors import HermesError
from profiles.base.tasks import cancel_on
from profiles.context import HomeContext

_SECONDS = 30

log = logging.getLogger(__name__)


async def finds_safe(ctx: HomeContext, meter: ModelMeter, invocation: Invocation) -> bool:
    """A failure, a delay or any other answer than the one word is a no."""
    call = ctx.redact(f"{invocation.tool.name} {invocation.call.arguments}")
    request = Request(system=template("judge"), messages=[UserMessage(call)])
    try:
        model = meter.model(invocation.context.turn, "judge")
        reply = await cancel_on(ctx.clock.sleep(_SECONDS), model.complete(request))
    except HermesError as error:
        log.warning("The judging model failed, so the person is asked: %s", error)
        return False
    return reply is not None and reply.message.text.strip(" \n.*").upper() == "SAFE"
