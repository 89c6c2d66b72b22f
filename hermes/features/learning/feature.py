"""The learning loop: its router in front of the agent, its worker, and its commands."""

from agent.learning.middleware import Learning
from agent.records import LEARNED_TOPIC
from hermes.features.learning.commands import LearningCommands
from hermes.runtime.app import Core
from profiles.profile import PROFILES_TOPIC
from profiles.store.queue import Shared


async def install(core: Core) -> None:
    household = core.household
    core.commands.add(*LearningCommands(household).commands())
    if not household.settings.learning.enabled:
        return
    learning = Learning(household, core.toolbox, core.gate, core.context, core.sandbox)
    for topic in (LEARNED_TOPIC, PROFILES_TOPIC):
        core.resources.enter_context(household.db.signals.listen(topic, learning.indexes.stale))
    core.agent.wrap(learning.routing)
    core.toolbox.wrap(learning.offering_fixes)
    core.context.notes.append(learning.hints)
    core.tools.add(learning.tool())
    core.chores.append(learning.dispatcher.run)
    core.to_finish.append(learning.dispatcher)
    core.shared.append(Shared("learning", learning.dispatcher))
