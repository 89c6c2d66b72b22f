"""Hooks, wrapped round the tools, the model and the messages. Without any, nothing is."""

from agent.hooks.dispatch import Hooks
from agent.hooks.shell import shell_hook
from hermes.features.hooks.messages import MessageHooks
from hermes.runtime.app import App
from hermes.runtime.feature import Feature


async def setup(app: App) -> Feature:
    ctx = app.ctx
    commands = ctx.settings.extensions.hooks
    if not (commands or app.extensions.hooks):
        return Feature()
    # The settings' own come last, so that they check what any plugin has changed.
    shell = [shell_hook(ctx.home, *numbered) for numbered in enumerate(commands)]
    hooks = Hooks(ctx, app.tools, [*app.extensions.hooks, *shell])
    messages = MessageHooks(hooks)
    if hooks.wants("message_delivered"):
        await app.resources.enter_async_context(messages.running())
    watches_tools = hooks.wants("pre_tool_call", "post_tool_call")
    watches_model = hooks.wants("pre_llm_call", "post_llm_call")
    return Feature(
        tool_middleware=[hooks.around_tools] if watches_tools else [],
        model_middleware=[hooks.around_model] if watches_model else [],
        observers=[messages],
    )
