"""Settings of approvals."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, PositiveInt

from profiles.settings.fields import CommaList, Section


def _check_rule(rule: str) -> str:
    if not rule.split():
        raise ValueError("a rule cannot be empty: name a program or a tool, such as `git push`")
    return rule


def _check_site(site: str) -> str:
    if not re.fullmatch(r"[\w-]+(\.[\w-]+)*(:\d+)?", site, re.ASCII):
        raise ValueError(f"{site!r} is not a site: write it as example.com or example.com:8080")
    return re.sub(r"^www\.|:(80|443)$", "", site.lower())


class ApprovalSettings(Section):
    mode: Literal["ask", "smart"] = "ask"
    """With `smart`, a judging model may clear a command that looks dangerous."""
    deny: CommaList[Annotated[str, AfterValidator(_check_rule)]] = ()
    """Commands and tools that are refused whoever approves, such as `git push`."""
    trusted_sites: CommaList[Annotated[str, AfterValidator(_check_site)]] = ()
    """Sites that nobody is asked about, such as your own package index."""
    expire_minutes: PositiveInt = 30
    """How long a request waits before it counts as denied."""
    audit_days: PositiveInt = 90
    """How long the audit log keeps a decision."""
