"""The parts that every feature is plugged into."""

from collections.abc import Callable, Coroutine, Sequence
from contextlib import AsyncExitStack
from typing import Any

from adapters.base import Platform
from adapters.control_socket import Handler
from agent.agent import Agent
from agent.context.window import ContextBuilder
from agent.executor import ToolExecutor
from agent.journal import Journal
from agent.media.attachments import AttachmentReader
from agent.metering import ModelMeter
from agent.parking.waker import Waker
from agent.providers.resolve import Models
from agent.registry import ToolRegistry
from agent.safety.egress import Egress
from agent.sandbox import Sandbox
from gateway.commands.registry import Commands
from gateway.runner import GatewayRunner
from hermes.runtime.extensions import Extensions
from profiles.context import HomeContext
from profiles.crash_loops import CrashLoopGuard
from profiles.store.queue import Dispatcher, DistributedQueue


class App:
    def __init__(
        self,
        ctx: HomeContext,
        models: Models,
        platforms: Sequence[Platform],
        extensions: Extensions,
    ) -> None:
        settings, db, clock = ctx.settings, ctx.db, ctx.clock
        self.ctx, self.extensions = ctx, extensions
        self.max_workspace_bytes = settings.sandbox.max_workspace_mb * 2**20
        self.egress = Egress(settings.boundaries)
        self.sandbox = Sandbox(settings.sandbox, self.egress, clock)
        self.attachment_reader = AttachmentReader(settings.transcription, self.max_workspace_bytes)
        self.tools = ToolRegistry()
        self.commands = Commands()
        self.meter = ModelMeter(ctx, models)
        self.context = ContextBuilder(ctx, self.meter)
        journal = Journal(db)
        self.tool_executor = ToolExecutor(self.tools, journal, clock, ctx.redact)
        self.agent = Agent(db, clock, self.context, self.tool_executor, journal)
        self.crash_loops = CrashLoopGuard(clock, models.warm_if_possible)
        self.runner = GatewayRunner(
            ctx, self.agent, self.commands, self.attachment_reader, platforms, self.crash_loops
        )
        self.socket_handlers: dict[str, Handler] = {}
        # Run beside a gateway, but not beside a terminal chat that has opened the home itself.
        self.services: list[Callable[[], Coroutine[Any, Any, None]]] = []
        # Run beside either.
        self.chores: list[Callable[[], Coroutine[Any, Any, None]]] = [Waker(ctx).run]
        # The queues of chores, which a process that is no gateway works off before it leaves.
        self.to_finish: list[Dispatcher[Any]] = []
        # The queues whose running work gets time to end when the gateway stops.
        self.to_drain: list[Dispatcher[Any]] = [self.runner.conversations.dispatcher]
        # The queues that a cluster's workers take over. No service runs on a worker.
        self.shared: list[DistributedQueue[Any]] = [self.runner.conversations.shared]
        self.resources = AsyncExitStack()
