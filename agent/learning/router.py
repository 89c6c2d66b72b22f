"""Before the agent: a whole-message match, or else one small call. None means the agent."""

import asyncio
from dataclasses import dataclass

from agent.learning import paraphrases
from agent.learning.followups import asks
from agent.learning.library import Hit
from agent.learning.performer import Performer
from agent.learning.results import Stop
from agent.learning.shelf import Shelf, world_of
from agent.learning.slots import World
from agent.learning.triggers import MAX_REQUEST
from agent.messages import AssistantMessage, UserMessage
from agent.records import CORRECTION, MARK
from agent.safety.approvals import Approvals
from agent.safety.guard import DENIED
from agent.turn import Answer, Turn
from profiles.store.database import Row

NOT_DONE = "I stopped at the step that you denied."
MAX_PREVIOUS = 400


@dataclass(frozen=True)
class Router:
    performer: Performer

    async def answer(self, turn: Turn, shelf: Shelf, *, redo: bool) -> Answer | None:
        route, world = turn.route, world_of(turn.profile, turn.started_at)
        asked = route.request, turn.routine.key if turn.routine else "", world
        hit, watching = await asyncio.to_thread(
            lambda: (shelf.match(*asked), shelf.watching(*asked))
        )
        if hit and not hit.version.serves(turn.identity.person):
            return None
        if hit and hit.spliced and await self._went_another_way(turn, hit):
            hit = None
        if hit and (redo or hit.version.standing.audit_due):
            route.how, route.procedure = "audit", hit.version.id
        if route.how == "audit" or redo or (watching and not hit):
            # Or else a procedure would be compared with itself.
            route.withheld = frozenset(shelf.versions if redo else (h.version.id for h in watching))
            return None
        last = await self._last_turn(turn)
        if hit and not await self._may_be_an_answer(turn, last):
            return await self._run(turn, hit, paraphrased=False)
        if not turn.routine and (hit := await self._paraphrase(turn, shelf, last, world)):
            return await self._run(turn, hit, paraphrased=True)
        return None

    async def _went_another_way(self, turn: Turn, hit: Hit) -> bool:
        """No regression test has seen a spliced phrasing, so its own history is asked now."""
        last = await self.performer.household.db.one(
            """SELECT procedure FROM records WHERE profile = $1 AND LOWER(input) = LOWER($2)
               AND route = 'agent' AND path <> '' ORDER BY id DESC LIMIT 1""",
            *(turn.profile.name, turn.request),
        )
        return last is not None and last["procedure"] != hit.version.id

    async def _may_be_an_answer(self, turn: Turn, last: Row | None) -> bool:
        """To a question that the agent has asked, or to a request for approval."""
        if turn.session is None:
            return False
        if last and asks(last["output"]):
            return True
        household = self.performer.household
        return bool(await Approvals(household).open_to(household.db, turn.identity))

    async def _last_turn(self, turn: Turn) -> Row | None:
        if turn.session is None:
            return None
        return await self.performer.household.db.one(
            """SELECT input, output, route, procedure FROM records
               WHERE profile = $1 AND session = $2 ORDER BY id DESC LIMIT 1""",
            *(turn.profile.name, turn.session),
        )

    async def _paraphrase(
        self, turn: Turn, shelf: Shelf, last: Row | None, world: World
    ) -> Hit | None:
        request, person = turn.request, turn.identity.person
        alone = len(turn.messages) == 1 and not getattr(turn.messages[0], "images", ())
        if not alone or len(request) > MAX_REQUEST or CORRECTION.match(request):
            return None
        shortlist = shelf.like(request, person)
        latest = shelf.versions.get(last["procedure"]) if last and not shortlist else None
        if latest and latest.serves(person) and latest.procedure.reads_only:
            follows = await asyncio.to_thread(paraphrases.follows_up, request, latest, world)
            shortlist = [latest] * follows
        if not shortlist:
            return None
        sides = (last["input"], last["output"].removesuffix(MARK)) if last else ()
        previous = "\n".join(text[-MAX_PREVIOUS:] for text in sides)
        return await paraphrases.recognise(self.performer.gate, turn, shortlist, previous, world)

    async def _run(self, turn: Turn, hit: Hit, *, paraphrased: bool) -> Answer | None:
        route, before = turn.route, len(turn.messages)
        route.how, route.procedure, route.values = "fallback", hit.version.id, hit.values
        try:
            text = await self.performer.in_turn(turn, hit.version.procedure, hit.values)
            if await turn.steer():
                raise Stop("the person has said more", drift=False)
        except Stop as stop:
            if any(r.failed and r.text.startswith(f"Error: {DENIED}") for _, r in turn.exchanges()):
                return Answer(NOT_DONE)  # the agent could make the same call without being asked
            # A value that only a model vouched for says nothing against the procedure.
            route.fault, route.digest = str(stop) if stop.drift and not paraphrased else "", ""
            if len(turn.messages) > before:
                turn.messages.append(handover(str(stop)))
            route.withheld = frozenset({hit.version.id})
            return None
        route.how = "paraphrase" if paraphrased else "match"
        turn.messages.append(AssistantMessage(text))
        return Answer(text if turn.session is None else text + MARK)


def handover(reason: str) -> UserMessage:
    return UserMessage(
        f"[A learned procedure made the calls above, and stopped because {reason}. "
        "Finish the request yourself, and repeat no call that has had its effect.]"
    )
