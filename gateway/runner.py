"""The gateway: every platform, the lanes and the couriers, started and stopped together."""

import asyncio
from collections.abc import Sequence

from adapters.base import Platform
from agent.agent import Agent
from agent.media.attachments import AttachmentReader
from gateway.commands.registry import Commands
from gateway.inbound.access import Pairing
from gateway.inbound.compose import MessageComposer
from gateway.inbound.conversations import ConversationQueue
from gateway.inbound.handler import MessageHandler
from gateway.outbound.direct import DirectChatResolver
from gateway.supervisor import PlatformSupervisor
from profiles.base.errors import HermesError
from profiles.context import HomeContext
from profiles.crash_loops import CrashLoopGuard


class GatewayRunner:
    def __init__(
        self,
        ctx: HomeContext,
        agent: Agent,
        commands: Commands,
        attachment_reader: AttachmentReader,
        platforms: Sequence[Platform],
        crash_loops: CrashLoopGuard,
    ) -> None:
        self._ctx = ctx
        self.supervisors = {
            each.name: PlatformSupervisor(ctx, commands, each) for each in platforms
        }
        self.pairing = Pairing(ctx)
        composer = MessageComposer(ctx, attachment_reader)
        self.handler = MessageHandler(
            ctx, agent, commands, composer, self.pairing, self.supervisors
        )
        self.conversations = ConversationQueue(ctx, self.handler, self.supervisors, crash_loops)
        self._direct_chats = DirectChatResolver(ctx, self.supervisors)

    async def run(self) -> None:
        """Run until cancelled, or until no chat platform is left that can work."""
        for supervisor in self.supervisors.values():
            await supervisor.recover()
        async with asyncio.TaskGroup() as tasks:
            running = {
                name: tasks.create_task(supervisor.run())
                for name, supervisor in self.supervisors.items()
            }
            tasks.create_task(self.conversations.dispatcher.run())
            tasks.create_task(self._direct_chats.dispatcher.run())
            if remote := running.keys() & self._ctx.settings.platforms.keys():
                await asyncio.wait([running[name] for name in remote])
                raise HermesError(
                    "\n".join(self.supervisors[name].problem for name in sorted(remote))
                )

    async def drain(self, *, turns: float, deliveries: float) -> None:
        """Give running turns, and then what is owed, that many seconds each."""
        await self.conversations.dispatcher.drain(turns)
        couriers = (supervisor.courier.dispatcher for supervisor in self.supervisors.values())
        await asyncio.gather(*(courier.settle(deliveries) for courier in couriers))
