import asyncio
import signal
import socket
import uuid

import pytest

from adapters import control_socket
from hermes.runtime.watchdog import supervised
from profiles.base.clock import Clock
from tests.bot import write_settings
from tests.commands import GatewayProcess

linux_only = pytest.mark.skipif(not hasattr(socket, "AF_NETLINK"), reason="systemd needs Linux")


@linux_only
async def test_a_gateway_says_when_it_is_ready_and_then_keeps_feeding(
    home, model, telegram, monkeypatch
):
    write_settings(home, model, telegram)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{(name := uuid.uuid4().hex)}")
        systemd.setblocking(False)
        monkeypatch.setenv("NOTIFY_SOCKET", f"@{name}")
        monkeypatch.setenv("WATCHDOG_USEC", "200000")
        async with GatewayProcess(home) as gateway:
            await gateway.start()
            loop = asyncio.get_running_loop()
            assert await loop.sock_recv(systemd, 100) == b"READY=1"
            assert "telegram" in (await control_socket.ask(home, "status"))["platforms"]
            assert [await loop.sock_recv(systemd, 100) for _ in range(3)] == [b"WATCHDOG=1"] * 3
            assert await gateway.kill(signal.SIGTERM) == 0


async def test_a_socket_that_is_gone_does_not_stop_the_gateway(monkeypatch, caplog):
    monkeypatch.setenv("NOTIFY_SOCKET", "/absent/notify")
    async with supervised(Clock()):
        assert "Failed to send READY=1 to systemd" in caplog.text
