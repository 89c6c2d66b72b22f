"""The tool middleware that takes a path such as `#Family/list.md` to that group's workspace."""

import os
import re
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePath

from agent.safety import own_words
from agent.safety.file_changes import PATCH, WRITE
from agent.safety.questions import named
from agent.tool import Arguments, Execute, Invocation, Output, ToolContext, call_handler
from agent.tools.send_message import is_plain_title
from profiles.base.errors import HermesError
from profiles.base.threads import in_thread
from profiles.context import HomeContext
from profiles.people.chats import KnownChat
from profiles.people.targets import the_one, title_words, titled
from profiles.profile import Profile
from profiles.store.outbox import privately
from profiles.workspace import INSTRUCTIONS, NoSuchFile, Workspace

READ, SEARCH = "read_file", "search_files"
MAX_LISTED = 10
UNASKED = "would show the group words that you did not plainly ask me to put there"
REPLACES = "would replace all that the group's file holds"


@dataclass(frozen=True)
class GroupPath:
    """A place in a group's workspace."""

    group: KnownChat
    name: str  # the group's, as the path spells it
    path: str


@dataclass(frozen=True)
class GroupFiles:
    """Middleware in front of the file versions, so that a change is kept in the group's."""

    ctx: HomeContext

    def __call__(self, execute: Execute) -> Execute:
        async def routed(invocation: Invocation) -> Output:
            if invocation.tool.name not in (READ, SEARCH, WRITE, PATCH):
                return await execute(invocation)
            path = invocation.arguments.model_dump()["path"]
            if not path.startswith("#"):
                return await self._in_own_workspace(execute, invocation)
            if place := await self._find(invocation.context, path):
                return await self._in_group(execute, invocation, place)
            own = invocation.context.profile.working_folder / path.partition("/")[0]
            is_name = "/" not in path and invocation.tool.name == WRITE
            if is_name or await in_thread(invocation.context.identity.person, os.path.lexists, own):
                return await execute(invocation)
            problem = "Error: you can use the files of no group of that name here."
            return await self._with_groups(Output(problem, failed=True), invocation.context)

        return routed

    async def _find(self, context: ToolContext, path: str) -> GroupPath | None:
        who, pieces = context.identity, path.split("/")
        for count in range(1, min(len(pieces), 4) + 1):  # a title can hold a slash
            name = "/".join(pieces[:count])
            found = await self.ctx.memberships.groups_of(who.person, titled(name))
            if not who.private:  # another group's files would reach people who are not in it
                found = [each for each in found if each.address == replace(who.address, thread="")]
            if group := the_one(found, name):
                return GroupPath(group, name, "/".join(pieces[count:]).lstrip("/"))
        return None

    async def _in_own_workspace(self, execute: Execute, invocation: Invocation) -> Output:
        """A model that looks here for a group's file is told where that is."""
        context = invocation.context
        try:
            output = await execute(invocation)
        except NoSuchFile as error:
            return await self._with_groups(Output(f"Error: {error}", failed=True), context)
        if invocation.tool.name == SEARCH and output.text == "Nothing matches.":
            return await self._with_groups(output, context)
        return output

    async def _with_groups(self, output: Output, context: ToolContext) -> Output:
        who = context.identity
        if not who.private or context.turn.kind != "chat":
            return output
        try:
            groups = (await self.ctx.memberships.groups_of(who.person))[:MAX_LISTED]
        except HermesError:  # it is only a hint
            return output
        names = [_prefix(each) for each in groups]
        hint = f"\nThe files of this person's groups are under: {', '.join(names)}"
        return replace(output, text=output.text + hint) if names else output

    async def _in_group(self, execute: Execute, invocation: Invocation, place: GroupPath) -> Output:
        context, tool = invocation.context, invocation.tool
        arguments = invocation.arguments.model_copy(update={"path": place.path or "."})
        invocation = replace(invocation, arguments=arguments)
        if not context.identity.private:  # its own files, by their longer name
            return await execute(replace(invocation, action=tool.action_of(arguments, context)))
        writes = tool.name in (WRITE, PATCH)
        files = await self._open(context, place, writes=writes)
        await self._check_readers(context, place)
        invocation = replace(invocation, context=replace(context, group=files))

        async def checked_again(_arguments: Arguments, _context: ToolContext) -> Output:
            """An approval can take long."""
            if (await self._open(context, place, writes=writes)).name != files.name:
                raise HermesError(f"{place.name} has started afresh meanwhile. Try again.")
            return await call_handler(invocation)

        checked = invocation
        if writes:
            risk = await in_thread(context.identity.person, _risk, invocation, place)
            checked = replace(
                invocation,
                action=replace(invocation.action, lasting=True, risk=risk),
                tool=replace(tool, handler=checked_again, describe=partial(_describe, place)),
            )
        try:
            output = await execute(checked)
        except NoSuchFile:
            raise HermesError(
                f"{place.name}/{place.path} does not exist. To see the group's files, call "
                f'search_files with path "{place.name}/", target "files" and pattern "*".'
            ) from None
        text = output.text
        if writes:
            text += f" That file is in {place.name}, where /files can undo the change."
        elif tool.name == SEARCH:
            text += f"\n[To use one of the group's files, start its path with {place.name}/]"
        return replace(output, text=text, untrusted=output.untrusted or not writes)

    async def _check_readers(self, context: ToolContext, place: GroupPath) -> None:
        """A job's report goes out unseen, so all who get it must be in the group."""
        ctx, group = self.ctx, place.group.address
        for target in map(ctx.people.current, context.turn.file_targets):
            if replace(target, thread="") == group or target == privately(context.identity.person):
                continue
            reader = await ctx.people.profile_at(target) or ""
            if not (ctx.people.is_personal(reader) and await ctx.audiences.is_in(reader, group)):
                raise HermesError(
                    f"A job can use the files of {place.name} only if it reports to that group, "
                    "or in private to people who are in it."
                )

    async def _open(self, context: ToolContext, place: GroupPath, *, writes: bool) -> Profile:
        """The group's profile, without the other folders that the operator has opened to it."""
        person = context.identity.person
        name = await self.ctx.memberships.profile_for(person, place.group)
        files = replace(await self.ctx.profiles.open(name), allowed_paths=())
        if writes and files.settings.readonly:
            raise HermesError(f"{place.name} is read-only until someone sends /readonly off there.")
        await in_thread(person, _check_path, Workspace(files), place, writes)
        return files


def _prefix(group: KnownChat) -> str:
    """A title is someone else's text, so one that could instruct gives way to the chat's id."""
    title = " ".join(re.findall(r"[\w-]+", group.title))
    return f"#{title if title and is_plain_title(title) else group.address}/"


def _check_path(workspace: Workspace, place: GroupPath, writes: bool) -> None:
    if not workspace.is_within(place.path, "~"):
        raise HermesError(f"That path leads out of the files of {place.name}.")
    if writes and workspace.is_within(place.path, INSTRUCTIONS):
        raise HermesError(
            f"{INSTRUCTIONS} instructs me in {place.name}, so it can be changed only in that chat."
        )


def _risk(invocation: Invocation, place: GroupPath) -> str:
    """Nothing, if the person named the group and typed every word that it would get."""
    values, context = invocation.arguments.model_dump(), invocation.context
    if invocation.tool.name == PATCH:
        shown = own_words.words(values["new_string"]) - own_words.words(values["old_string"])
    elif os.path.lexists(Workspace(context.files).resolve(place.path)):
        return REPLACES
    else:
        path = PurePath(place.path)
        suffix = "" if path.suffix in (".md", ".txt", ".csv") else path.suffix
        shown = own_words.words(f"{values['content']} {path.parent} {path.stem} {suffix}")
    typed = own_words.words_typed(context.turn) if context.turn.kind == "chat" else set()
    name = set(title_words(place.group.title))
    return "" if name and name | shown <= typed else UNASKED


async def _describe(place: GroupPath, _arguments: Arguments, _context: ToolContext) -> str:
    group = place.group
    title = named(group.title or str(group.address))
    return (
        f"Change {named(place.path)} in the {group.address.platform.capitalize()} group {title}, "
        "where everyone can read it"
    )
