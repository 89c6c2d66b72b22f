"""Hooks, wrapped round the tools, the model and the messages. Without any, nothing is."""

from hermes.runtime.app import App


async def install(app: App) -> None:
    ctx = app.ctx
    commands = ctx.settings.extensions.hooks
    if not (commands or app.extensions.hooks):
        return
    from agent.hooks.dispatch import Hooks
    from agent.hooks.shell import shell_hook
    from hermes.features.hooks.messages import MessageHooks

    # The settings' own come last, so that they check what any plugin has changed.
    shell = [shell_hook(ctx.home, *numbered) for numbered in enumerate(commands)]
    hooks = Hooks(ctx, app.tools, [*app.extensions.hooks, *shell])
    messages = MessageHooks(hooks)
    if hooks.wants("pre_tool_call", "post_tool_call"):
        app.tool_executor.wrap(hooks.around_tools)
    if hooks.wants("pre_llm_call", "post_llm_call"):
        app.meter.wrappers.append(hooks.around_model)
    if hooks.wants("message_received", "session_start", "session_end"):
        app.runner.handler.receiving = messages.receiving
    if hooks.wants("message_delivered"):
        await app.resources.enter_async_context(messages.running())
        for supervisor in app.runner.supervisors.values():
            supervisor.courier.on_delivered = messages.delivered
