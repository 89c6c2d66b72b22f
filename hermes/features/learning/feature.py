"""The learning loop: its router in front of the agent, its worker, and its commands."""

from agent.learning.middleware import Learning
from agent.records import LEARNED_TOPIC
from hermes.features.learning.commands import LearningCommands
from hermes.runtime.app import App
from profiles.profile import PROFILES_TOPIC
from profiles.store.queue import DistributedQueue


async def install(app: App) -> None:
    ctx = app.ctx
    app.commands.add(*LearningCommands(ctx).commands())
    if not ctx.settings.learning.enabled:
        return
    learning = Learning(ctx, app.tool_executor, app.meter, app.context, app.sandbox)
    for topic in (LEARNED_TOPIC, PROFILES_TOPIC):
        app.resources.enter_context(ctx.db.signals.listen(topic, learning.indexes.stale))
    app.agent.wrap(learning.routing)
    app.tool_executor.wrap(learning.offering_fixes)
    app.context.notes.append(learning.hints)
    app.tools.add(learning.tool())
    app.chores.append(learning.dispatcher.run)
    app.to_finish.append(learning.dispatcher)
    app.shared.append(DistributedQueue("learning", learning.dispatcher))
