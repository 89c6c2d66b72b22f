"""Settings of the models."""

from typing import Annotated

from pydantic import SecretStr

from profiles.settings.fields import BaseUrl, Section, Variable


class ModelSettings(Section):
    name: Annotated[str | None, Variable("HERMES_MODEL")] = None
    """The model's name at its provider."""
    base_url: Annotated[BaseUrl | None, Variable("HERMES_BASE_URL")] = None
    """The API's address, such as `https://api.openai.com/v1`."""
    api_key: Annotated[SecretStr | None, Variable("HERMES_API_KEY")] = None
    """The provider's key. A local server needs none."""
