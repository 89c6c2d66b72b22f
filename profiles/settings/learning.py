"""Settings of the learning loop."""

from profiles.settings.fields import Section


class LearningSettings(Section):
    enabled: bool = True
    """Learn procedures from repeated work, and answer with them."""
