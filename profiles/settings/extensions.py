"""Settings of hooks and plugins."""

from profiles.settings.fields import Section


class ExtensionSettings(Section):
    pass
