"""Limits on spending."""

from profiles.settings.fields import Section


class Budgets(Section):
    pass
