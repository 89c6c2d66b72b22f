"""The description of Discord for the registry and `hermes setup`."""

from adapters.base import PlatformSpec


def _guide() -> str:
    return (
        "1. At https://discord.com/developers/applications, press New Application.\n"
        "2. Under Bot, turn on Message Content Intent, and save.\n"
        "3. On the same page, press Reset Token."
    )


DISCORD = PlatformSpec(
    name="discord",
    factory="adapters.discord.platform:Discord",
    guide=_guide,
    token_labels={"bot_token": "Bot token"},
    command_prefix="!",  # the app keeps a slash for the commands that it knows
)
