"""Hooks, wrapped round the tools, the model and the messages. Without any, nothing is."""

from hermes.runtime.app import Core


async def install(core: Core) -> None:
    household = core.household
    commands = household.settings.extensions.hooks
    if not (commands or core.extensions.hooks):
        return
    from agent.hooks.dispatch import Hooks
    from agent.hooks.shell import shell_hook
    from hermes.features.hooks.messages import MessageHooks

    # The settings' own come last, so that they check what any plugin has changed.
    shell = [shell_hook(household.home, *numbered) for numbered in enumerate(commands)]
    hooks = Hooks(household, core.tools, [*core.extensions.hooks, *shell])
    messages = MessageHooks(hooks)
    if hooks.wants("pre_tool_call", "post_tool_call"):
        core.toolbox.wrap(hooks.around_tools)
    if hooks.wants("pre_llm_call", "post_llm_call"):
        core.gate.wrappers.append(hooks.around_model)
    if hooks.wants("message_received", "session_start", "session_end"):
        core.runner.responder.receiving = messages.receiving
    if hooks.wants("message_delivered"):
        await core.resources.enter_async_context(messages.running())
        for link in core.runner.links.values():
            link.courier.on_delivered = messages.delivered
