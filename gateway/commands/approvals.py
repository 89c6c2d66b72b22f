"""/approve, /deny, /approvals and /readonly."""

import asyncio
from dataclasses import dataclass

from agent.safety import saved_approvals
from agent.safety.approvals import Approvals, Verdict, as_code
from gateway.commands.registry import Command, CommandCall, ModelUse, Response
from profiles.base.errors import HermesError
from profiles.context import HomeContext
from profiles.settings.edit import set_in_section
from profiles.settings.profile import ProfileSettings
from profiles.store.database import Transaction

_CONFIRMATIONS = {
    Verdict.ONCE: "Approved.",
    Verdict.CONVERSATION: "Approved. This exact call needs no approval in this conversation.",
    Verdict.ALWAYS: "Approved. This exact call needs no approval from now on; see /approvals.",
    Verdict.DENIED: "Denied.",
}
_FOR_A_SITE = {
    Verdict.CONVERSATION: "Approved. I will not ask about `{}` again in this conversation.",
    Verdict.ALWAYS: "Approved. I will not ask about `{}` again; see /approvals.",
}


@dataclass(frozen=True)
class ApprovalCommands:
    """The commands that answer approval requests, list saved approvals and set read-only mode."""

    ctx: HomeContext

    def commands(self) -> list[Command]:
        return [
            Command("approve", "Allow what the bot has asked about", self._approve, urgent=True),
            Command("deny", "Refuse what the bot has asked about", self._deny, urgent=True),
            Command(
                "approvals",
                "List or remove saved approvals",
                self._approvals,
                urgent=True,
                model_use={"": ModelUse.READ_UNTRUSTED},
            ),
            Command(
                "readonly",
                "Refuse every tool with effects: on or off",
                _readonly,
                urgent=True,
                model_use={"on": ModelUse.CHANGE},
            ),
        ]

    async def _approve(self, call: CommandCall) -> Response:
        words, verdict = call.arguments.lower().split(), Verdict.ONCE
        if words and words[-1] in (Verdict.ONCE, Verdict.CONVERSATION, Verdict.ALWAYS):
            verdict = Verdict(words.pop())
        if len(words) > 1:
            raise HermesError("Write `/approve ID`, and then once, conversation or always.")
        return self._answer(call, "".join(words), verdict)

    async def _deny(self, call: CommandCall) -> Response:
        return self._answer(call, "".join(call.arguments.lower().split()[:1]), Verdict.DENIED)

    def _answer(self, call: CommandCall, code: str, verdict: Verdict) -> Response:
        async def write(tx: Transaction) -> str | None:
            who, at = call.turn.identity, call.item.message.at
            site = (await Approvals(self.ctx).answer(tx, who, code, verdict, at))["sites"]
            return _FOR_A_SITE[verdict].format(site) if site and verdict in _FOR_A_SITE else None

        return Response(_CONFIRMATIONS[verdict], write=write)

    async def _approvals(self, call: CommandCall) -> str | Response:
        db, who = self.ctx.db, call.turn.identity
        saved = await saved_approvals.held_by(db, who)
        if call.arguments:
            return _remove([approval["id"] for approval in saved], call.arguments.lower().split())
        lines = [
            f"#{approval['id']}, {_scope(approval['session'])}:\n\n{as_code(approval['summary'])}"
            for approval in saved
        ]
        lines.append(
            "Remove one with `/approvals remove NUMBER`, or all with `/approvals remove all`."
            if saved
            else "You have no saved approvals here."
        )
        if waiting := await Approvals(self.ctx).open_to(db, who):
            lines.append("Waiting for you: " + ", ".join(f"`{row['id']}`" for row in waiting))
        return "\n\n".join(lines)


def _scope(session: int | None) -> str:
    return "always" if session is None else f"in conversation #{session}"


def _remove(ids: list[int], words: list[str]) -> Response:
    if len(words) != 2 or words[0] != "remove":
        raise HermesError("Write `/approvals remove NUMBER` or `/approvals remove all`.")
    chosen = [approval for approval in ids if words[1].removeprefix("#") in ("all", str(approval))]
    if not chosen:
        raise HermesError("You have no such saved approval here. See /approvals.")

    async def write(tx: Transaction) -> None:
        for approval in chosen:
            await saved_approvals.remove(tx, approval)

    return Response(f"Removed {len(chosen)}.", write=write)


async def _readonly(call: CommandCall) -> str:
    wanted = call.arguments.lower() or "on"
    if wanted not in ("on", "off"):
        raise HermesError("Write `/readonly on` or `/readonly off`.")
    values = {"readonly": "true" if wanted == "on" else "false"}
    await asyncio.to_thread(set_in_section, call.turn.profile.config, ProfileSettings, values)
    if wanted == "off":
        return "Read-only mode is off."
    return "Read-only mode is on: every tool with effects is refused until `/readonly off`."
