"""Settings of the web tools."""

from profiles.settings.fields import Section


class WebSettings(Section):
    pass
