"""The edits that add an MCP server to the settings' files, or remove one."""

import re
from collections.abc import Mapping

from profiles.base.errors import HermesError
from profiles.home import Home
from profiles.secrets.env_file import EnvFile, without_variable
from profiles.secrets.variables import referenced
from profiles.settings.edit import SettingsDraft
from profiles.settings.keys import keys_of
from profiles.settings.mcp import is_secret
from profiles.settings.schema import Settings
from profiles.settings.yaml_edit import with_value, without_key

SECTION = "mcp_servers"
_OUR_VARIABLES = re.compile(r"(NEW_)*HERMES_MCP_SERVERS_")


def add_server(
    home: Home,
    name: str,
    values: Mapping[str, str | list[str]],
    named: Mapping[str, Mapping[str, str]],
) -> None:
    draft = SettingsDraft.of(home, {})
    if name in draft.check().mcp_servers:
        raise HermesError(f"There is a server {name} already. Run `hermes mcp remove {name}`.")
    draft_server(draft, name, values, named)
    draft.check()
    draft.save()


def draft_server(
    draft: SettingsDraft,
    name: str,
    values: Mapping[str, str | list[str]],
    named: Mapping[str, Mapping[str, str]],
) -> None:
    """`named` holds its `env` or its `headers`, whose secrets go to `.env`."""
    if not re.fullmatch(r"[A-Za-z][\w-]{0,39}", name, re.ASCII):
        raise HermesError(f"{name!r} cannot name a server. Use up to 40 letters, digits, - and _.")
    file = str(draft.home.config)
    for key, value in values.items():
        draft.config = with_value(draft.config, (SECTION, name, key), value, file)
    for key, entries in named.items():
        for entry, value in entries.items():
            if is_secret(entry, value):
                draft.set((SECTION, name, key, entry), value)
            else:
                draft.config = with_value(draft.config, (SECTION, name, key, entry), value, file)


def remove_server(home: Home, name: str) -> list[str]:
    """Return notes for the person. It also works on invalid settings, so that it can fix them."""
    draft, notes = SettingsDraft.of(home, {}), []
    before = referenced(draft.config + draft.env)
    if (config := without_key(draft.config, (SECTION, name), str(home.config))) is None:
        raise HermesError(f"There is no server {name} in {home.config}. See `hermes mcp list`.")
    draft.config = config
    # A variable that nothing refers to would stop the next start.
    while unused := before - referenced(draft.config + draft.env) - keys_of(Settings).keys():
        before -= unused
        for variable in EnvFile(home.env_file, draft.env).entries:
            if variable in unused or variable.removesuffix("_FILE") in unused:
                user_defined = not _OUR_VARIABLES.match(variable)
                draft.env = without_variable(draft.env, variable, as_comment=user_defined)
                if user_defined:
                    notes.append(f"{variable} is now a comment in {home.env_file}.")
    draft.save()
    return notes
