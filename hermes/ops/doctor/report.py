"""The findings of a check, collected and printed."""

from collections.abc import AsyncIterator, Iterable
from dataclasses import replace

from adapters.base import Finding
from profiles.base.errors import HermesError
from profiles.secrets.redaction import Redactor


async def collect_findings(check: AsyncIterator[Finding], redact: Redactor) -> list[Finding]:
    """An error that ends the check is its last finding."""
    findings = []
    try:
        async for finding in check:
            findings.append(finding)
    except HermesError as error:
        findings.append(Finding("fault", str(error)))
    return [replace(each, text=redact(each.text)) for each in findings]


def has_fault(findings: Iterable[Finding]) -> bool:
    return any(each.status == "fault" for each in findings)


def print_findings(subject: str, findings: Iterable[Finding]) -> None:
    for each in findings:
        label = each.status if each.status == "ok" else each.status.upper()
        margin = f"{label:<9}{subject:<10}"
        for line in each.text.splitlines():
            # A server's name, for one, must not drive the terminal.
            print(margin + "".join(filter(str.isprintable, line)), flush=True)
            margin = " " * len(margin)
