"""Small calls to the model, with no tools and none of the conversation."""

import json
from collections.abc import Sequence
from typing import Any

from agent.context.prompt import template
from agent.gate import ModelGate
from agent.learning.procedure import Procedure
from agent.messages import Message, UserMessage
from agent.model import Request
from agent.turn import Turn

MAX_TOKENS = 4000  # room for a model that thinks first


async def ask(gate: ModelGate, turn: Turn, system: str, messages: Sequence[Message]) -> str:
    """What it costs is the overhead of the turn's route."""
    request = Request(system=system, messages=messages, max_tokens=MAX_TOKENS)
    spent, overhead = turn.spending, turn.route.overhead
    calls, given, written = spent.model_calls, spent.input_tokens, spent.output_tokens
    try:
        return (await gate.model(turn, "learning").complete(request)).message.text.strip()
    finally:
        overhead.model_calls += spent.model_calls - calls
        overhead.input_tokens += spent.input_tokens - given
        overhead.output_tokens += spent.output_tokens - written


async def judge(
    gate: ModelGate,
    turn: Turn,
    procedure: Procedure,
    request: str,
    material: str,
    notes: Sequence[str] = (),
) -> str:
    """The judging step. What it writes reaches the reply, and nothing else."""
    system = "\n\n".join(filter(None, (template("report"), turn.instructions, procedure.judge)))
    text = "\n\n".join([*notes, material, f"[The request]\n{request}"])
    return await ask(gate, turn, system, [UserMessage(text)])


def json_in(reply: str) -> dict[str, Any]:
    """The object in a reply, which models like to put in a fence. Raises ValueError."""
    try:
        found, _ = json.JSONDecoder().raw_decode(reply, reply.index("{"))
    except RecursionError:
        raise ValueError("too deep") from None
    return dict(found)
