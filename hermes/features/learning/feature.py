"""The learning loop: its router in front of the agent, its worker, and its commands."""

from agent.learning.middleware import LearningLoop
from agent.records import LEARNED_TOPIC
from hermes.features.learning.commands import LearningCommands
from hermes.runtime.app import App
from hermes.runtime.feature import Feature, Queue
from profiles.profile import PROFILES_TOPIC
from profiles.store.queue import DistributedQueue


async def setup(app: App) -> Feature:
    ctx = app.ctx
    commands = LearningCommands(ctx).commands()
    if not ctx.settings.learning.enabled:
        return Feature(commands=commands)
    learning = LearningLoop(ctx, app.tool_executor, app.meter, app.context, app.sandbox)
    for topic in (LEARNED_TOPIC, PROFILES_TOPIC):
        app.resources.enter_context(ctx.db.signals.listen(topic, learning.indexes.stale))
    records = DistributedQueue("learning", learning.dispatcher)
    return Feature(
        tools=[learning.tool],
        commands=commands,
        prompt_notes=[learning.hints],
        turn_middleware=[learning.routing],
        tool_middleware=[learning.add_known_fixes],
        queues=[Queue(records, runs_alone=True, drains=False)],
    )
