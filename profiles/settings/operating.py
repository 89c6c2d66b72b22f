"""Settings of retention, the log and monitoring."""

from typing import Annotated

from pydantic import Field, PositiveInt

from profiles.settings.fields import Section

Days = Annotated[int, Field(ge=2, le=36_500)]


class Retention(Section):
    inbox_days: Days = 30
    """How long a message's key is kept, and the text of one that was set aside."""
    outbox_days: Days = 90
    """How long a delivered message is kept. Only so long does a reaction to it count."""
    record_days: Days = 90
    """How long the record of a run is kept, for learning and for a job's history."""
    log_days: Days = 14
    """How long the log is kept."""


class LogSettings(Section):
    max_mb: PositiveInt = 200
    """The most that the log's files take together. The oldest go first."""
    message_text: bool = False
    """Also log what people and the model write, and all that an unexpected error says."""


class MonitoringSettings(Section):
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    """Serve /healthz and /metrics on this port. Without one, none is opened."""
    host: Annotated[str, Field(pattern=r"^[\w.:-]{1,60}$")] = "127.0.0.1"
    """The address to serve them on. They ask for no password."""
