"""Settings of the web console."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field, SecretStr

from profiles.settings.fields import BaseUrl, Section


def _check_token(token: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[\w-]{24,200}", token.get_secret_value(), re.ASCII):
        raise ValueError("write 24 to 200 letters, digits, - or _, as from `openssl rand -hex 24`")
    return token


class ConsoleSettings(Section):
    enabled: bool = False
    """Whether the gateway serves the console for as long as it runs."""
    port: Annotated[int, Field(ge=0, le=65535)] = 8765
    """Its port on 127.0.0.1. With 0, any free one."""
    token: Annotated[SecretStr, AfterValidator(_check_token)] | None = None
    """A lasting token. Without one, a new one is made each time the console starts."""
    url: BaseUrl | None = None
    """The address of a proxy of yours in front of it, such as `https://hermes.example.com`."""
