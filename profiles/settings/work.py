"""Settings of the board and of goals."""

from profiles.settings.fields import Section


class WorkSettings(Section):
    pass
