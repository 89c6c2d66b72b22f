"""`hermes doctor`."""

import json
import logging
from dataclasses import asdict

from hermes.cli.common import AsJson, Switch
from profiles.base.errors import HermesError
from profiles.home import Home


async def doctor(
    *, offline: Switch = False, whole_window: Switch = False, as_json: AsJson = False
) -> None:
    """Check everything, and say what to fix. Safe beside a running gateway. Exits 1 on a fault.

    Parameters
    ----------
    offline
        Ask no model and no platform, and so spend nothing.
    whole_window
        Try each model with a prompt that nearly fills its window. Those tokens cost money.
    """
    from hermes.ops.doctor.report import has_fault, print_findings
    from hermes.ops.doctor.run import run_checks

    logging.basicConfig(handlers=[logging.NullHandler()])  # the findings say it all
    rows, faulty = [], []
    async for subject, findings in run_checks(
        Home.from_environment(), offline=offline, whole_window=whole_window
    ):
        rows += [{"check": subject, **asdict(each)} for each in findings]
        if has_fault(findings):
            faulty.append(subject)
        if not as_json:
            print_findings(subject, findings)
    if as_json:
        print(json.dumps(rows, indent=2, ensure_ascii=False))
    if faulty:
        raise HermesError(f"To fix: {', '.join(faulty)}.")
