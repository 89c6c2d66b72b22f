"""Notifications to systemd that the gateway is up, and that its event loop still runs."""

import contextlib
import logging
import socket
from collections.abc import AsyncIterator

from profiles.base.clock import Clock
from profiles.base.host import ServiceManager, service_manager
from profiles.base.tasks import background

BEATS_IN_A_PERIOD = 4

log = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def supervised(clock: Clock) -> AsyncIterator[None]:
    """Ready for the length of the block. Outside systemd it does nothing."""
    async with background() as start:
        if systemd := service_manager():
            _notify(systemd, "READY=1")
            if systemd.watchdog_seconds:
                start(_feed(systemd, clock))
        yield


async def _feed(systemd: ServiceManager, clock: Clock) -> None:
    # A platform or database that is down is not a reason to stop: a restart would not fix it.
    while True:
        _notify(systemd, "WATCHDOG=1")
        await clock.sleep(systemd.watchdog_seconds / BEATS_IN_A_PERIOD)


def _notify(systemd: ServiceManager, state: str) -> None:
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock:
            sock.sendto(state.encode(), socket.MSG_DONTWAIT, systemd.address)
    except OSError as error:
        log.warning("Failed to send %s to systemd: %s", state, error.strerror)
