"""Settings of approvals."""

from typing import Annotated, Literal

from pydantic import AfterValidator, PositiveInt

from profiles.settings.fields import CommaList, Section


def _check_rule(rule: str) -> str:
    if not rule.split():
        raise ValueError("a rule cannot be empty: name a program or a tool, such as `git push`")
    return rule


class ApprovalSettings(Section):
    mode: Literal["ask", "smart"] = "ask"
    """With `smart`, a judging model may clear a command that looks dangerous."""
    deny: CommaList[Annotated[str, AfterValidator(_check_rule)]] = ()
    """Commands and tools that are refused whoever approves, such as `git push`."""
    expire_minutes: PositiveInt = 30
    """How long a request waits before it counts as denied."""
    audit_days: PositiveInt = 90
    """How long the audit log keeps a decision."""
