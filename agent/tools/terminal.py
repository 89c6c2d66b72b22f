"""The `terminal` tool: one shell command in the profile's sandbox."""

import re

from pydantic import Field

from agent.safety.sandbox import Finished, Sandbox, check_passable
from agent.tool import Action, Arguments, Effect, Output, Tool, ToolContext
from agent.turn import StepConstraints
from profiles.workspace import RECEIVED

# Senders choose the names too, which a command can list without opening a file.
_RECEIVED_FILES = re.compile(rf"\b{RECEIVED}/|\b(ls|find|tree|cd) +(-\w+ +)*(\S*/)?{RECEIVED}\b")


class TerminalArguments(Arguments):
    command: str
    timeout: float = Field(120, gt=0, description="Seconds")


def terminal_tool(sandbox: Sandbox) -> Tool[TerminalArguments]:
    async def terminal(arguments: TerminalArguments, context: ToolContext) -> Output:
        bound, command = context.turn.bound or StepConstraints(read_only=False), arguments.command
        script, *values = bound.words.get(command, (command,))  # a hook may have replaced it
        finished = await sandbox.run(
            context.profile,
            script,
            timeout=arguments.timeout,
            role=context.identity.role,
            person=context.identity.person,
            arguments=values,
            read_only=bound.read_only,
            network=not bound.read_only or command in bound.online,
        )
        return Output(
            _report(finished),
            failed=finished.timed_out or finished.exit_code != 0,
            untrusted=finished.used_network or bool(_RECEIVED_FILES.search(arguments.command)),
        )

    def action(arguments: TerminalArguments, context: ToolContext) -> Action:
        check_passable(arguments.command)  # before the guard spends time on it, or asks about it
        bound = context.turn.bound
        effect = Effect.READ if bound and bound.read_only else Effect.IRREVERSIBLE
        return Action(effect, "shell", arguments.command)

    return Tool(
        name="terminal",
        description=(
            "Run a bash command in the workspace. Only its files last between calls: "
            "not cd, variables, /tmp or background processes."
        ),
        arguments=TerminalArguments,
        handler=terminal,
        action=action,
    )


def _report(finished: Finished) -> str:
    text = finished.output.rstrip()
    if finished.timed_out:
        return f"{text}\n[Timed out, and was stopped.]".lstrip("\n")
    if finished.exit_code:
        return f"{text}\n[Exit code {finished.exit_code}]".lstrip("\n")
    return text or "[No output]"
