"""What members may use."""

from profiles.settings.fields import Section


class Grants(Section):
    pass
