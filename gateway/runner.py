"""The gateway: every platform, the lanes and the couriers, started and stopped together."""

import asyncio
from collections.abc import Sequence

from adapters.base import Platform
from agent.agent import Agent
from agent.media.attachments import Intake
from gateway.commands.registry import Commands
from gateway.inbound.access import Doorkeeper
from gateway.inbound.compose import Composer
from gateway.inbound.conversations import Lanes
from gateway.inbound.handler import Responder
from gateway.outbound.direct import Herald
from gateway.supervisor import Link
from profiles.base.errors import HermesError
from profiles.context import Household
from profiles.crash_loops import Suspects


class GatewayRunner:
    def __init__(
        self,
        household: Household,
        agent: Agent,
        commands: Commands,
        intake: Intake,
        platforms: Sequence[Platform],
        suspects: Suspects,
    ) -> None:
        self._household = household
        self.links = {each.name: Link(household, commands, each) for each in platforms}
        self.doorkeeper = Doorkeeper(household)
        composer = Composer(household, intake)
        self.responder = Responder(
            household, agent, commands, composer, self.doorkeeper, self.links
        )
        self.lanes = Lanes(household, self.responder, self.links, suspects)
        self._herald = Herald(household, self.links)

    async def run(self) -> None:
        """Run until cancelled, or until no chat platform is left that can work."""
        for link in self.links.values():
            await link.recover()
        async with asyncio.TaskGroup() as tasks:
            running = {name: tasks.create_task(link.run()) for name, link in self.links.items()}
            tasks.create_task(self.lanes.dispatcher.run())
            tasks.create_task(self._herald.dispatcher.run())
            if remote := running.keys() & self._household.settings.platforms.keys():
                await asyncio.wait([running[name] for name in remote])
                raise HermesError("\n".join(self.links[name].problem for name in sorted(remote)))

    async def drain(self, *, turns: float, deliveries: float) -> None:
        """Give running turns, and then what is owed, that many seconds each."""
        await self.lanes.dispatcher.drain(turns)
        couriers = (link.courier.dispatcher for link in self.links.values())
        await asyncio.gather(*(courier.settle(deliveries) for courier in couriers))
