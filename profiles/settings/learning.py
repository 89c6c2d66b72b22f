"""Settings of the learning loop."""

from pydantic import PositiveInt

from profiles.settings.fields import Section


class LearningSettings(Section):
    enabled: bool = True
    """Learn procedures from repeated work, and answer with them."""
    keep_days: PositiveInt = 90
    """How long the record of a run is kept."""
