"""Settings of the web console."""

from profiles.settings.fields import Section


class ConsoleSettings(Section):
    pass
