"""Tools and commands made from a plugin's or a program's functions."""

import asyncio
import functools
import inspect
import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any

from pydantic import Field, PydanticUserError, create_model
from pydantic_core import to_json

from agent import json_schema
from agent.hooks.user_code import UserCodeRunner
from agent.tool import Action, Arguments, Effect, Output, RawArguments, Tool, ToolContext
from agent.turn import Turn
from gateway.commands.registry import Command, CommandCall
from hermes.tools import BaseTool, Context, FunctionTool
from profiles.base.errors import HermesError
from profiles.people.identity import Role

COMMAND_SECONDS = 300
MAX_RESULT_LENGTH = 50_000
NEEDS_APPROVAL = "is marked as needing approval"


class _Function:
    """A user's function, called with checked arguments, its `Context` and a timeout."""

    def __init__(self, user_code: UserCodeRunner, name: str, function: Callable[..., Any]) -> None:
        self._user_code, self._name, self._function = user_code, name, function
        self.signature = inspect.signature(function)
        self.parameters = {
            each.name: each.replace(annotation=_resolve_annotation(each.annotation, function))
            for each in self.signature.parameters.values()
            if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        }
        contexts = (Context, Context | None)
        self._contexts = [name for name, p in self.parameters.items() if p.annotation in contexts]
        for each in self._contexts:
            del self.parameters[each]

    async def call(self, turn: Turn, values: Mapping[str, Any], seconds: float) -> str:
        identity = turn.identity
        context = Context(
            person=identity.person,
            is_owner=identity.role is Role.OWNER,
            profile=turn.profile.name,
            address=str(identity.address),
            workspace=turn.profile.workspace,
        )
        arguments = {**values, **dict.fromkeys(self._contexts, context)}
        try:
            self.signature.bind(**arguments)
        except TypeError as error:
            raise HermesError(f"Bad arguments: {error}.") from None
        try:
            async with asyncio.timeout(seconds) as deadline:
                result = await self._user_code.call(functools.partial(self._function, **arguments))
        except TimeoutError:
            if not deadline.expired():
                raise
            raise HermesError(
                f"{self._name} did not finish in {seconds:g} seconds, and may still be running."
            ) from None
        if not isinstance(result, str):
            result = "" if result is None else to_json(result, fallback=str).decode()
        return result.replace("\0", "") if result.strip() else "Done."


def _resolve_annotation(annotation: Any, function: Callable[..., Any]) -> Any:
    """Under `from __future__ import annotations` it is text. An unknown name stays text."""
    if not isinstance(annotation, str):
        return annotation
    try:
        return eval(annotation, getattr(inspect.unwrap(function), "__globals__", {}))
    except NameError:
        return Context if annotation == "Context" else annotation


def make_tool(user_code: UserCodeRunner, source: BaseTool) -> Tool[Any]:
    name, description = getattr(source, "name", ""), getattr(source, "description", "")
    if not (isinstance(name, str) and re.fullmatch(r"[\w-]{1,64}", name, re.ASCII)):
        raise HermesError(
            f"{name!r} cannot name a tool. Give {type(source).__name__} a `name` of up to 64 "
            "letters, digits, _ and -."
        )
    if not (isinstance(description, str) and description.strip()):
        raise HermesError(f"The tool {name} needs a `description`, or a docstring under @tool.")
    execute = source.__wrapped__ if isinstance(source, FunctionTool) else source.execute
    function, schema = _Function(user_code, name, execute), source.get_schema()

    async def handler(arguments: Arguments, context: ToolContext) -> Output:
        fields = type(arguments).model_fields
        typed = {str(fields[f].alias): getattr(arguments, f) for f in fields}
        values = typed if schema is None else arguments.model_dump()
        text = await function.call(context.turn, values, source.timeout)
        if len(text) > MAX_RESULT_LENGTH:
            text = f"{text[:MAX_RESULT_LENGTH]}\n[Cut off: it has {len(text)} characters in all.]"
        return Output(text, untrusted=source.untrusted, fetched=text if source.untrusted else "")

    try:
        tool = Tool(
            name=name,
            description=description,
            arguments=_typed_arguments(function) if schema is None else RawArguments,
            parameters=None if schema is None else _complete_schema(schema, function),
            handler=handler,
            action=Action(
                Effect.READ if source.read_only else Effect.IRREVERSIBLE,
                # It might send mail, which untrusted text must not be able to cause.
                lasting=not source.read_only and source.needs_approval is not False,
                danger=NEEDS_APPROVAL if source.needs_approval else "",
                external=True,
            ),
            role=Role.OWNER if source.owners_only else Role.MEMBER,
        )
        to_json(tool.schema().parameters)  # a bad schema would fail every request
    except (PydanticUserError, RecursionError, TypeError, ValueError) as error:
        raise HermesError(
            f"The arguments of the tool {name} cannot be described as JSON "
            f"({str(error).partition(chr(10))[0]}). Use plainer types, or correct get_schema()."
        ) from None
    return tool


def _typed_arguments(function: _Function) -> type[Arguments]:
    # By alias, so that a parameter may be called `schema`, `json` or `_id`.
    fields: dict[str, Any] = {}
    for number, each in enumerate(function.parameters.values()):
        kind = Any if each.annotation is each.empty else each.annotation
        default = Field() if each.default is each.empty else each.default
        fields[f"field{number}"] = (Annotated[kind, Field(alias=each.name)], default)
    return create_model("Arguments", __base__=Arguments, **fields)


def _complete_schema(schema: Mapping[str, Any], function: _Function) -> Mapping[str, Any]:
    """An argument is required unless `execute` has a default for it."""
    if not isinstance(schema, Mapping):
        raise TypeError("get_schema() must return a dict")
    if schema.get("type") == "object":
        _check_schema(schema)
        return schema
    properties, required = {}, []
    for name, written in schema.items():
        if not isinstance(written, Mapping):
            raise TypeError(f'{name} must be a dict such as {{"type": "string"}}')
        properties[name] = each = dict(written)
        parameter = function.parameters.get(name)
        marked = isinstance(each.get("required"), bool) and each.pop("required")
        if marked or (parameter and parameter.default is parameter.empty):
            required.append(name)
    complete = {"properties": properties, **({"required": required} if required else {})}
    _check_schema(complete)
    return complete


def _check_schema(schema: Mapping[str, Any]) -> None:
    if problem := json_schema.schema_error(schema):
        raise ValueError(problem)


def make_command(
    user_code: UserCodeRunner,
    name: str,
    handler: Callable[..., Any],
    summary: str,
    owners_only: bool,
) -> Command:
    name = name.removeprefix("/")
    # The strictest of the platforms' menus.
    if not re.fullmatch(r"[a-z0-9][a-z0-9_]{0,31}", name):
        raise HermesError(
            f"{name!r} cannot name a command. Use up to 32 lower-case letters, digits and _."
        )
    function = _Function(user_code, f"/{name}", handler)
    if len(function.parameters) > 1:
        raise HermesError(f"The handler of /{name} may take only the text, and a Context.")

    async def run(call: CommandCall) -> str:
        values = dict.fromkeys(function.parameters, call.arguments)
        return await function.call(call.turn, values, COMMAND_SECONDS)

    summary = (summary or inspect.getdoc(handler) or "").strip().partition("\n")[0][:100] or name
    return Command(name, summary, run, role=Role.OWNER if owners_only else Role.MEMBER)
