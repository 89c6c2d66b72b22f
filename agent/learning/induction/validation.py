"""The tests that a pattern must pass to become a procedure."""

import itertools
import json
from dataclasses import dataclass, replace
from typing import Self

from agent.learning.induction.patterns import Pattern, narrowed, step_for
from agent.learning.procedure import shell
from agent.learning.procedure.model import SHELL, ProcedureStep
from agent.learning.procedure.results import body
from agent.learning.procedure.runs import RecordedCall, RecordedRun
from agent.learning.procedure.templates import literal_text, names_in, numbers, terms
from agent.learning.routing.executor import ProcedureExecutor
from agent.messages import ToolCall
from agent.sandbox.sandbox import Kind, Sandbox
from agent.tool import Effect
from agent.turn import Turn
from profiles.base.errors import HermesError
from profiles.base.threads import in_background
from profiles.secrets.redaction import REDACTED

TESTS = ("static", "replay", "dry run")
NEVER_LEARNED = frozenset({"clarify", "delegate_task"})
MAX_RECEIPT_LENGTH = 300  # characters


class NotLearnable(Exception):
    """A reason why a pattern is not learned. Its text follows the word "because"."""


@dataclass(frozen=True)
class CandidateValidator:
    """The checks and the dry run of a pattern, with the rights of the person who last asked."""

    executor: ProcedureExecutor
    turn: Turn
    has_sandbox: bool

    @classmethod
    async def of(
        cls, executor: ProcedureExecutor, sandbox: Sandbox, turn: Turn, run: RecordedRun
    ) -> Self:
        uses_shell = any(call.tool == SHELL for call in run.steps)
        return cls(executor, turn, uses_shell and await sandbox.kind() is not Kind.NONE)

    def leading_reads(self, run: RecordedRun) -> list[RecordedCall]:
        """A read that follows an effect may need that effect, and so cannot come first."""
        return list(itertools.takewhile(self._is_read, run.steps))

    async def validated(self, pattern: Pattern) -> Pattern:
        """The whole pattern if it may ask for approval, and else its leading reads."""
        steps, refusal = await in_background(self._checked_steps, pattern)
        trial = replace(pattern.outline, steps=steps)
        failed, why = await self.executor.dry_run(self.turn, trial, pattern.examples[0].values)
        if why:
            steps, refusal = steps[:failed], f"in a dry run, {why}"
        return await in_background(_learnable_part, pattern, steps, refusal)

    def _checked_steps(self, pattern: Pattern) -> tuple[tuple[ProcedureStep, ...], str]:
        """The steps with their effects and pins, up to the first that is unfit, and why it is."""
        steps: tuple[ProcedureStep, ...] = ()
        leading = [(each.calls, self.leading_reads(each.run)) for each in pattern.examples]
        try:
            for place, step in enumerate(pattern.outline.steps):
                step = self._with_effect(step, pattern.examples[0].calls[place])
                self._check(pattern, place, step)
                comes_first = all(calls[place] in reads for calls, reads in leading)
                if step.effect is Effect.READ and not comes_first:
                    raise NotLearnable("it reads after it has had an effect")
                steps += (step,)
        except NotLearnable as error:
            return steps, str(error)
        return steps, ""

    def _check(self, pattern: Pattern, place: int, step: ProcedureStep) -> None:
        picks, reads = pattern.outline.picks, step.effect is Effect.READ
        if REDACTED in step.text or self.executor.ctx.redact(step.text) != step.text:
            raise NotLearnable("a step holds a secret")
        if step.tool == SHELL and shell.evaluates_a_placeholder(step.arguments["command"]):
            raise NotLearnable("a command could run a value as code")
        sources = [picks[name].step - 1 for name in names_in(step.text) & picks.keys()]
        tainted = any(each.calls[n].untrusted for each in pattern.examples for n in sources)
        if tainted and not step.online and (step.tool == SHELL or not reads):
            raise NotLearnable("untrusted text would steer a command or an effect")
        calls = [each.calls[place] for each in pattern.examples]
        dependent = place and all(call.round for call in calls)
        if dependent and len({c.result for c in calls}) == 1 and _may_act(pattern, place, step):
            raise NotLearnable("a request may be an action that hangs on an earlier result")

    def _is_read(self, call: RecordedCall) -> bool:
        try:
            return self._with_effect(step_for(call, {}), call).effect is Effect.READ
        except NotLearnable:
            return False

    def _with_effect(self, step: ProcedureStep, call: RecordedCall) -> ProcedureStep:
        if step.tool in NEVER_LEARNED:
            raise NotLearnable(f"it uses {step.tool}")
        try:
            made = ToolCall("", call.tool, json.dumps(call.arguments))
            action = self.executor.tool_executor.registry.prepare(made, self.turn).action
        except HermesError:
            raise NotLearnable(f"{call.tool} cannot be called in that way any more") from None
        if action.lasting and action.effect is Effect.WRITE:
            raise NotLearnable("it changes what later prompts say")
        step = replace(step, effect=action.effect, pin=self.executor.pin(self.turn, step.tool))
        if step.tool == SHELL and self.has_sandbox:
            online = shell.is_plain_get(step.arguments["command"])
            if online or shell.only_reads(action.command):
                return replace(step, effect=Effect.READ, online=online)
        return step


def _learnable_part(pattern: Pattern, steps: tuple[ProcedureStep, ...], refusal: str) -> Pattern:
    exposed = [_is_exposed(pattern, place) for place in range(len(steps))]
    needing_approval = [n for n, s in enumerate(steps) if exposed[n] or s.effect is not Effect.READ]
    if needing_approval and not refusal:
        outline = replace(pattern.outline, exposed=any(exposed))
        if not any(each.run.outcome == "success" for each in pattern.examples):
            refusal = "it may do more than read, and nobody has marked one of its runs as right"
        elif len({each.wording for each in pattern.examples}) > 1:
            refusal = "it may do more than read, and is asked for in other words each time"
        elif whole := narrowed(replace(pattern, outline=outline), steps):
            return _with_receipt(whole)
    if reads := narrowed(pattern, steps[: min(needing_approval, default=len(steps))]):
        return _with_receipt(reads)
    raise NotLearnable(refusal or "it has effects, and the agent's calls differ from run to run")


def _with_receipt(pattern: Pattern) -> Pattern:
    may_act = any(_may_act(pattern, *each) for each in enumerate(pattern.outline.steps))
    receipts = {each.receipt for each in pattern.examples}
    receipt = receipts.pop() if may_act and len(receipts) == 1 else ""
    return replace(pattern, outline=replace(pattern.outline, receipt=receipt))


def _may_act(pattern: Pattern, place: int, step: ProcedureStep) -> bool:
    """Whether it is a GET that is only acknowledged, like a lamp's "OK": briefly, with no data."""
    results = [(body(each.calls[place].result), each.run) for each in pattern.examples]
    return (step.online or step.tool == "web_extract") and not any(
        len(text) >= MAX_RECEIPT_LENGTH or numbers(text) & numbers(run.reply) - numbers(run.request)
        for text, run in results
    )


def _is_exposed(pattern: Pattern, place: int) -> bool:
    """Whether the agent chose a step after reading untrusted text, with words from nowhere else."""
    *before, step = (each.text for each in pattern.outline.steps[: place + 1])
    return any(
        terms(literal_text(step)) - terms("\n".join([example.run.request, *before]))
        for example in pattern.examples
        if any(c.untrusted and c.round < example.calls[place].round for c in example.run.calls)
    )
