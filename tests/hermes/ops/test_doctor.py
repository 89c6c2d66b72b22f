"""The checks that set-up and the doctor share."""

import asyncio
import socket

import pytest

from hermes.ops.doctor.checks import check_platform
from hermes.ops.doctor.report import collect_findings
from profiles.secrets.redaction import Redactor
from profiles.settings.schema import Settings
from tests.waiting import until


class HurriedLoop(asyncio.SelectorEventLoop):
    """The SDKs keep their deadlines by the loop's time, and not by our clock."""

    ahead = 0

    def time(self):
        return super().time() + self.ahead


@pytest.mark.parametrize("name", ["telegram", "discord", "slack"])
def test_a_platform_that_never_answers_meets_a_deadline(name):
    async def check(settings):
        checking = asyncio.create_task(collect_findings(check_platform(settings, name), Redactor()))

        def has_ended():
            asyncio.get_running_loop().ahead += 2
            return checking.done()

        await until(has_ended)
        return checking.result()

    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        asyncio.Runner(loop_factory=HurriedLoop) as runner,
    ):
        section = {"base_url": f"http://127.0.0.1:{silent.getsockname()[1]}", "bot_token": "1:a"}
        section |= {"app_token": "xapp-1"} if name == "slack" else {}
        (finding,) = runner.run(check(Settings(**{name: section})))
    assert finding.status == "fault"
    assert "time" in finding.text.lower()
