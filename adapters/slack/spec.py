"""The description of Slack for the registry and `hermes setup`."""

from pathlib import Path

from adapters.base import PlatformSpec


def manifest() -> str:
    return Path(__file__).with_name("manifest.yaml").read_text(encoding="utf-8")


def _guide() -> str:
    return (
        f"\n{manifest()}\n"
        "1. At https://api.slack.com/apps, create an app from the manifest above.\n"
        "2. Under OAuth & Permissions, install it, which gives the bot token.\n"
        "3. Under Basic Information, generate an app-level token with connections:write."
    )


SLACK = PlatformSpec(
    name="slack",
    factory="adapters.slack.platform:Slack",
    guide=_guide,
    token_labels={"bot_token": "Bot token, xoxb-...", "app_token": "App token, xapp-..."},
    command_prefix="!",  # the app keeps a slash for the commands that it knows
)
