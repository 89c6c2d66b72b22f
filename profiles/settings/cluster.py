"""Settings for running on several machines."""

from profiles.settings.fields import Section


class ClusterSettings(Section):
    pass
