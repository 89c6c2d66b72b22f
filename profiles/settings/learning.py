"""Settings of the learning loop."""

from profiles.settings.fields import Section


class LearningSettings(Section):
    pass
