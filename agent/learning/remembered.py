"""What a procedure may owe to memory, as "weather at home" owes its city."""

from agent.learning.followups import constants
from agent.learning.procedure import Procedure
from agent.learning.results import digest
from agent.learning.text import find, fixed, telling, words
from agent.recall.memory import Memory
from profiles.profile import Profile


async def remembered(profile: Profile, procedure: Procedure) -> str:
    """A digest of the entries that name one of its constants or its words. Empty if none does."""
    if not (lines := [entry.line for entry in await Memory(profile).entries()]):
        return ""
    terms = constants(procedure, procedure.example)
    asked = "" if procedure.for_job else procedure.trigger  # a job's prompt has too many words
    about = telling(fixed(f"{asked}\n{procedure.reply}"))
    related = [line for line in lines if about & words(line) or any(find(t, line) for t in terms)]
    return digest(sorted(related)) if related else ""
