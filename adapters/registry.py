"""The chat platforms that ship with the product."""

from adapters.base import Platform
from profiles.base.clock import Clock
from profiles.settings.schema import Settings


def chat_platforms(settings: Settings, clock: Clock) -> list[Platform]:
    """The platforms whose tokens are set. The others' SDKs are never imported."""
    platforms: list[Platform] = []
    if settings.telegram.bot_token:
        from adapters.telegram.platform import Telegram

        platforms.append(Telegram(settings.telegram, clock))
    if settings.discord.bot_token:
        from adapters.discord.platform import Discord

        platforms.append(Discord(settings.discord, clock))
    if settings.slack.bot_token:
        from adapters.slack.platform import Slack

        platforms.append(Slack(settings.slack, clock))
    return platforms
