"""Settings of approvals."""

from profiles.settings.fields import Section


class ApprovalSettings(Section):
    pass
