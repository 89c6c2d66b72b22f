"""The parts that every feature is plugged into."""

from collections.abc import Callable, Coroutine, Sequence
from contextlib import AsyncExitStack
from typing import Any

from adapters.base import Platform
from adapters.control_socket import Handler
from agent.agent import Agent
from agent.context.window import Context
from agent.executor import Toolbox
from agent.journal import Journal
from agent.media.attachments import Intake
from agent.metering import ModelGate
from agent.parking.waker import Waker
from agent.providers.resolve import Models
from agent.registry import ToolRegistry
from agent.safety.egress import Egress
from agent.sandbox import Sandbox
from gateway.commands.registry import Commands
from gateway.runner import GatewayRunner
from hermes.runtime.extensions import Extensions
from profiles.context import Household
from profiles.crash_loops import Suspects
from profiles.store.queue import Dispatcher, Shared


class Core:
    def __init__(
        self,
        household: Household,
        models: Models,
        platforms: Sequence[Platform],
        extensions: Extensions,
    ) -> None:
        settings, db, clock = household.settings, household.db, household.clock
        self.household, self.extensions = household, extensions
        self.max_workspace_bytes = settings.sandbox.max_workspace_mb * 2**20
        self.egress = Egress(settings.boundaries)
        self.sandbox = Sandbox(settings.sandbox, self.egress, clock)
        self.intake = Intake(settings.transcription, self.max_workspace_bytes)
        self.tools = ToolRegistry()
        self.commands = Commands()
        self.gate = ModelGate(household, models)
        self.context = Context(household, self.gate)
        journal = Journal(db)
        self.toolbox = Toolbox(self.tools, journal, clock, household.redact)
        self.agent = Agent(db, clock, self.context, self.toolbox, journal)
        self.suspects = Suspects(clock, models.warm_if_possible)
        self.runner = GatewayRunner(
            household, self.agent, self.commands, self.intake, platforms, self.suspects
        )
        self.socket_handlers: dict[str, Handler] = {}
        # Run beside a gateway, but not beside a terminal chat that has opened the home itself.
        self.services: list[Callable[[], Coroutine[Any, Any, None]]] = []
        # Run beside either.
        self.chores: list[Callable[[], Coroutine[Any, Any, None]]] = [Waker(household).run]
        # The queues of chores, which a process that is no gateway works off before it leaves.
        self.to_finish: list[Dispatcher[Any]] = []
        # The queues whose running work gets time to end when the gateway stops.
        self.to_drain: list[Dispatcher[Any]] = [self.runner.lanes.dispatcher]
        # The queues that a cluster's workers take over. No service runs on a worker.
        self.shared: list[Shared[Any]] = [self.runner.lanes.shared]
        self.resources = AsyncExitStack()
