"""Settings for reading what people send."""

from profiles.settings.fields import Section


class TranscriptionSettings(Section):
    pass
