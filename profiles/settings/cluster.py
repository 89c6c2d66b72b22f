"""Settings for running on several machines."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, PositiveInt, SecretStr, model_validator

from profiles.settings.fields import Section, Variable


def _starting_with(*schemes: str) -> AfterValidator:
    def check(url: SecretStr) -> SecretStr:
        if not url.get_secret_value().startswith(schemes):
            raise ValueError(f"write a full address that starts with {' or '.join(schemes)}")
        return url

    return AfterValidator(check)


DatabaseUrl = Annotated[SecretStr, _starting_with("postgresql://", "postgres://")]
RedisUrl = Annotated[SecretStr, _starting_with("redis://", "rediss://", "unix://")]


class ClusterSettings(Section):
    database_url: Annotated[DatabaseUrl | None, Variable("HERMES_DATABASE_URL")] = None
    """A PostgreSQL database to use in place of the home's SQLite file."""
    redis_url: Annotated[RedisUrl | None, Variable("HERMES_REDIS_URL")] = None
    """With a Redis server too, `hermes worker` processes do the work, and the gateway none."""
    slots: PositiveInt = 64
    """Pieces of work that a worker runs at once in each of its lanes."""
    lease_seconds: Annotated[float, Field(ge=1, le=3600)] = 30
    """How long a gateway or worker may be silent before its work goes to another."""

    @model_validator(mode="after")
    def _check_both(self) -> Self:
        if self.redis_url and not self.database_url:
            raise ValueError("workers need PostgreSQL as well as Redis; set HERMES_DATABASE_URL")
        return self
