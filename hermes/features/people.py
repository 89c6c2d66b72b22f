"""Letting people in, what members are granted, and each person's say over their own profile."""

from gateway.commands.people import Membership
from gateway.commands.profile import OwnProfile
from hermes.runtime.app import Core
from profiles.lifecycle import operations
from profiles.people import admissions


async def install(core: Core) -> None:
    household, runner, grants = core.household, core.runner, core.household.settings.grants
    core.tools.grants = core.commands.grants = grants
    limits = {name: at.platform.capabilities.max_upload_bytes for name, at in runner.links.items()}
    core.commands.add(*Membership(household, runner.doorkeeper).commands())
    core.commands.add(*OwnProfile(household, limits).commands())
    await admissions.defer_to_settings(household)
    if runner.links.keys() & household.settings.platforms.keys():
        core.services.append(runner.doorkeeper.offer_ownership)
    core.services.append(lambda: operations.sweep(household.home))
