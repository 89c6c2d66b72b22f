"""Settings of the chat platforms. Their variables are named <PLATFORM>_<KEY>."""

from collections.abc import Callable
from typing import Annotated, ClassVar, Self

from pydantic import AfterValidator, SecretStr, model_validator

from profiles.settings.fields import BaseUrl, CommaList, Section


def _check_number(user: str) -> str:
    if not (user.isascii() and user.isdigit()):
        raise ValueError("use the person's numeric id, not their name")
    return user


def _check_slack_id(user: str) -> str:
    if not (user.startswith(("U", "W")) and user.isalnum() and user.isupper()):
        raise ValueError("use the member id from the person's Slack profile, such as U012AB3CD")
    return user


def _check_place(place: str) -> str:
    pieces = place.split(":")
    if len(pieces) > 2 or not all(pieces) or pieces[0].lower() in USER_ID_CHECKS:
        raise ValueError("write `chat` or `chat:thread`, without the platform's name")
    return place


NumericId = Annotated[str, AfterValidator(_check_number)]
SlackId = Annotated[str, AfterValidator(_check_slack_id)]
Place = Annotated[str, AfterValidator(_check_place)]


class ChannelSettings(Section):
    answer_all: bool = False
    """Answer every message here, not only mentions and replies."""
    prompt: str = ""
    """Instructions added to the prompt here."""
    profile: str | None = None
    """The profile that answers here, in place of the chat's own."""


class PlatformSettings(Section):
    """The settings that every chat platform has. Each shipped one has a subclass in this file."""

    name: ClassVar[str]  # of the platform, and of its field in `Settings`
    check_user_id: ClassVar[Callable[[str], str]]  # raises ValueError, with the remedy

    bot_token: SecretStr | None = None
    """The bot's token. Setting it turns the platform on."""
    base_url: BaseUrl | None = None
    """The root of a self-hosted or proxied server."""
    allowed_users: CommaList[str] = ()
    """The ids of the members."""
    allowed_groups: CommaList[str] = ()
    """The only groups and channels to answer in. Empty means any."""
    allowed_bots: CommaList[str] = ()
    """The ids of other bots to answer, as members."""
    home_channel: Place | None = None
    """The default place for reports, as `chat` or `chat:thread`."""
    channels: dict[Place, ChannelSettings] = {}
    """Settings of single channels, by `chat` or `chat:thread`."""


class TelegramSettings(PlatformSettings):
    name = "telegram"
    check_user_id = _check_number

    allowed_users: CommaList[NumericId] = ()
    """The numeric ids of the members."""


class DiscordSettings(PlatformSettings):
    name = "discord"
    check_user_id = _check_number

    allowed_users: CommaList[NumericId] = ()
    """The numeric ids of the members."""


class SlackSettings(PlatformSettings):
    name = "slack"
    check_user_id = _check_slack_id

    app_token: SecretStr | None = None
    """The `xapp-` token for Socket Mode."""
    allowed_users: CommaList[SlackId] = ()
    """The member ids of the members."""

    @model_validator(mode="after")
    def _both_tokens(self) -> Self:
        if (self.bot_token is None) != (self.app_token is None):
            raise ValueError("Slack needs both SLACK_BOT_TOKEN and SLACK_APP_TOKEN")
        return self


# By the name of each shipped platform.
USER_ID_CHECKS = {each.name: each.check_user_id for each in PlatformSettings.__subclasses__()}
