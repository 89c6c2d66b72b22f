"""The `hermes` command."""

import sys

from cyclopts import App

from profiles.errors import HermesError

# Named rather than imported, so that a command loads only what it uses.
_COMMANDS = {
    "config": ("hermes.cli.config:app", "Read, change and check the settings."),
}


def main() -> None:
    app = App(name="hermes", help="A self-hosted AI agent for Telegram, Discord and Slack.")
    for name, (target, summary) in _COMMANDS.items():
        app.command(target, name=name, help=summary)
    try:
        app()
    except HermesError as error:
        sys.exit(str(error))
