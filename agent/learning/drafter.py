"""Having the model draft the reply of a procedure whose recorded replies do not align."""

import json

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from agent.context.prompt import template
from agent.gate import ModelGate
from agent.learning.asking import ask, json_in
from agent.learning.candidates import Draft, Evidence
from agent.learning.results import Pick
from agent.learning.validation import Refused
from agent.messages import AssistantMessage, Message, UserMessage
from agent.turn import Turn

MAX_SHOWN = 4
MAX_TEXT = 2500


class _Pick(BaseModel):
    model_config = ConfigDict(extra="forbid")

    step: int = Field(1, ge=1)
    path: str = Field("", max_length=300)
    line: str = Field("", max_length=300)
    separator: str = Field(", ", pattern=r"^[\s,;•*-]{1,6}$")


class _Draft(BaseModel):
    name: str = ""
    description: str = ""
    reply: str = Field("", max_length=2000)
    picks: dict[str, _Pick] = {}
    judge: str | None = Field(None, max_length=600)
    keep: dict[int, str] = {}


class Drafter:
    """One conversation: a draft, and then repairs of it."""

    def __init__(self, gate: ModelGate, turn: Turn, evidence: Evidence) -> None:
        self._gate, self._turn, self._outline = gate, turn, evidence.pattern.outline
        runs = [
            {
                "request": lesson.run.request[:MAX_TEXT],
                "slots": lesson.values,
                "steps": [
                    {"tool": s.tool, "arguments": s.arguments, "result": s.result[:MAX_TEXT]}
                    for s in lesson.run.steps
                ],
                "reply": lesson.run.reply[:MAX_TEXT],
            }
            for lesson in evidence.shown[:MAX_SHOWN]
        ]
        self._messages: list[Message] = [UserMessage(json.dumps(runs, ensure_ascii=False))]

    async def draft(self, fault: str = "") -> Draft:
        """Raises Refused if the model's answer is no draft."""
        if fault:
            self._messages.append(UserMessage(f"That was refused, because {fault}. Try again."))
        reply = await ask(self._gate, self._turn, template("draft"), self._messages)
        self._messages.append(AssistantMessage(reply or "(nothing)"))
        try:
            given = _Draft.model_validate(json_in(reply))
        except (ValueError, ValidationError):
            raise Refused(
                "the draft was not a JSON object of the form that was asked for"
            ) from None
        if bool(given.reply) == (given.judge is not None):
            raise Refused("the draft must have either a reply or a judge")
        if given.judge is not None:
            return Draft(given.name, given.description, judge=given.judge, keep=given.keep)
        if any(pick.step > len(self._outline.steps) for pick in given.picks.values()):
            raise Refused("a pick names a step that there is not")
        if given.picks.keys() & {
            *self._outline.slots,
            *self._outline.picks,
            "today",
            "chat",
            "zone",
        }:
            raise Refused("a pick has a name that is taken")
        picks = {
            n: Pick(p.step, p.path, p.line, False, p.separator) for n, p in given.picks.items()
        }
        return Draft(given.name, given.description, given.reply, picks)
