"""Settings for reading what people send."""

from typing import Annotated, Self

from pydantic import AfterValidator, PositiveFloat, SecretStr, model_validator

from profiles.settings.fields import BaseUrl, Section


def _check_language(language: str) -> str:
    code = language.lower().replace("_", "-").partition("-")[0]
    if not (code.isalpha() and 2 <= len(code) <= 3):
        raise ValueError("write a language code, such as en or de")
    return code


class TranscriptionSettings(Section):
    base_url: BaseUrl | None = None
    """An OpenAI-compatible API that transcribes, such as `https://api.openai.com/v1`."""
    api_key: SecretStr | None = None
    """That API's key. A local server needs none."""
    local: bool = False
    """Transcribe on this machine with faster-whisper, which the `voice` extra installs."""
    model: str | None = None
    """The default is `whisper-1`, or `base` on this machine, where a folder works too."""
    language: Annotated[str, AfterValidator(_check_language)] | None = None
    """The language that people speak, such as `en`. The default is to detect it."""
    timeout: PositiveFloat = 120
    """The seconds that one recording may take."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.local and self.base_url:
            raise ValueError("set either local or base_url, not both")
        return self
