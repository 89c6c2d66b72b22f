"""MCP servers, with the variables that they refer to."""

import re
from functools import partial
from typing import Any

from hermes.features.mcp.settings_edit import SECTION, draft_server
from hermes.ops.importer.editor import KEPT, Editor
from hermes.ops.importer.source import Source, items, listed, literal, mapping
from profiles.base.errors import HermesError
from profiles.secrets.env_file import SECRET_ENDINGS, EnvFile, with_variable
from profiles.settings.edit import SettingsDraft
from profiles.settings.mcp import is_secret

_PLAIN = ("command", "cwd", "url", "transport", "enabled", "timeout", "connect_timeout")
_NAMED = ("env", "headers")


def bring_servers(editor: Editor, source: Source) -> None:
    for name, server in mapping(source.setting(SECTION)).items():
        what, given = source.label(f"MCP server {name}"), mapping(server)
        # Expanded in any case, so that its variables count as used on a second run too.
        source.expand(str(given))
        editor.change(what, [what], partial(_add, editor, source, name, given))
        unknown = [key for key in given if key not in (*_PLAIN, *_NAMED, "args", "tools")]
        unknown += [
            f"tools.{k}" for k in mapping(given.get("tools")).keys() - {"include", "exclude"}
        ]
        if unknown:
            editor.plan.report.leave(f"{', '.join(unknown)} of {what}", "It has no counterpart.")


def _add(
    editor: Editor, source: Source, name: str, given: dict[str, Any], draft: SettingsDraft
) -> None:
    def refer(variable: str, value: str, *, secret: bool = False) -> str:
        """The prefix keeps a server's SLACK_BOT_TOKEN from becoming the gateway's."""
        variable = _marked(variable) if secret or is_secret(variable, value) else variable
        variable = re.sub(r"\W", "_", f"HERMES_{SECTION}_{name}_{variable}").upper()
        while (taken := EnvFile(draft.home.env_file, draft.env).get(variable)) is not None:
            if taken.value == literal(value):
                break
            variable = f"NEW_{variable}"
        draft.env = with_variable(draft.env, variable, literal(value))
        return f"${{{variable}}}"

    def hidden(key: str, value: object, flag: str = "") -> str:
        text = source.expand(value, refer)
        is_plain = "${" in text or not is_secret(flag, text)
        return text if is_plain else refer(key, text, secret=True)

    if editor.current((SECTION, name)):
        raise HermesError(KEPT)
    values: dict[str, str | list[str]] = {
        key: hidden(key, given[key]) if key == "url" else source.expand(given[key], refer)
        for key in _PLAIN
        if given.get(key) not in (None, "")
    }
    if arguments := [str(each) for each in listed(given.get("args"))]:
        # A secret is known by its look, or by its flag: `--token abc` or `--token=abc`.
        values["args"] = [
            hidden(f"args_{n}", word, word.partition("=")[0] if "=" in word else _flag(before))
            for n, (before, word) in enumerate(zip(["", *arguments], arguments, strict=False))
        ]
    if not source.is_main:
        values["profiles"] = [source.profile]
    named = {
        key: {k: hidden(k, value, k) for k, value in mapping(given.get(key)).items()}
        for key in _NAMED
    }
    draft_server(draft, name, values, named)
    for key in ("include", "exclude"):
        if tools := items(mapping(given.get("tools")).get(key)):
            draft.set((SECTION, name, "tools", key), literal(",".join(tools)))


def _marked(variable: str) -> str:
    """In an argument or an address, a secret is redacted only by its variable's name."""
    return variable if variable.endswith(SECRET_ENDINGS) else f"{variable}_SECRET"


def _flag(word: str) -> str:
    return word if word.startswith("-") and "=" not in word else ""
