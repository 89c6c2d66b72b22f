"""Settings of the shell's sandbox and of the web tools."""

from profiles.settings.fields import Section


class SandboxSettings(Section):
    pass


class WebSettings(Section):
    pass
