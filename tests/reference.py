"""The generator of docs/reference.md: `uv run python -m tests.reference`."""

import asyncio
import inspect
import json
import tempfile
from pathlib import Path

from hermes.cli import build_cli
from hermes.runtime.build import build_app
from profiles.base.clock import Clock
from profiles.home import Home
from profiles.settings.profile import ProfileSettings
from profiles.settings.reference import reference
from profiles.settings.schema import Settings

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
OPENING = """# Reference

Every command, tool and setting. `uv run python -m tests.reference` writes this page from the code,
and a test fails when it is out of date.

[Shell commands](#shell-commands) · [Chat commands](#chat-commands) · [Tools](#tools) ·
[Settings](#settings) · [A profile's settings](#a-profiles-settings)"""


def table(headings, rows):
    def line(cells):
        cells = (" ".join(cell.split()).replace("|", "\\|") for cell in cells)
        return f"| {' | '.join(cells)} |"

    return "\n".join([line(headings), "|---" * len(headings) + "|", *map(line, rows)])


def shell_commands(app, words):
    if app.default_command:
        arguments = [each for each in app.assemble_argument_collection() if each.show]
        summary = (inspect.getdoc(app.default_command) or app.help).partition("\n\n")[0]
        yield f"`{' '.join([*words, *map(usage_of, arguments)])}`", summary
    for name in app:
        if not name.startswith("-"):
            yield from shell_commands(app[name], [*words, name])


def usage_of(argument):
    info = argument.field_info
    value = info.name.upper().strip("_")
    if info.kind is info.KEYWORD_ONLY:
        flag = argument.parameter.name[0]
        takes_no_value = argument.is_flag() or info.hint == bool | None
        usage = flag if takes_no_value else f"{flag} {value}"
    else:
        usage = f"{value}..." if info.kind is info.VAR_POSITIONAL else value
    return usage if argument.required else f"[{usage}]"


def settings(model, *, variables):
    for entry in reference(model):
        default = "" if entry.default in (None, "", [], {}) else f"`{json.dumps(entry.default)}`"
        variable = [f"`{entry.variable}`" if entry.variable else ""] if variables else []
        yield f"`{entry.key}`", *variable, default, entry.description


def signature(tool):
    return f"`{tool.name}({', '.join(tool.schema().parameters['properties'])})`"


def who(each):
    where = ", in private" if getattr(each, "private_only", False) else ""
    return f"{each.role.value.title()}s{where}"


async def page(home):
    unreachable = Settings.model_validate({"model": {"name": "m", "base_url": "http://127.0.0.1"}})
    async with build_app(home, unreachable, Clock()) as app:
        commands = [app.commands.named_in(f"/{name}") for name in sorted(app.commands.summaries)]
        tools = [app.tools._tools[name] for name in sorted(app.tools.names)]
    sections = {
        "Shell commands": (
            "`--help` after any of them explains its flags.",
            table(("Command", "What it does"), shell_commands(build_cli(), ["hermes"])),
        ),
        "Chat commands": (
            "[Grants](people.md) can narrow what members may use. `/NAME` also runs a skill.",
            table(
                ("Command", "For", "What it does"),
                ((f"`/{each.name}`", who(each), each.summary) for each in commands),
            ),
        ),
        "Tools": (
            "Those on demand are left out of a request until the model asks `find_tools`.",
            table(
                ("Tool", "For", "On demand"),
                ((signature(each), who(each), "Yes" if each.rare else "") for each in tools),
            ),
        ),
        "Settings": (
            "[Settings](settings.md) says where they go. `<n>` is a place in a list.",
            table(("Key", "Variable", "Default", "Meaning"), settings(Settings, variables=True)),
        ),
        "A profile's settings": (
            "These go in `profiles/NAME/config.yaml`.",
            table(("Key", "Default", "Meaning"), settings(ProfileSettings, variables=False)),
        ),
    }
    parts = (f"## {title}\n\n{note}\n\n{rows}" for title, (note, rows) in sections.items())
    return "\n\n".join([OPENING, *parts]) + "\n"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        PAGE.write_text(asyncio.run(page(Home(Path(folder)))))
