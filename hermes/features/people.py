"""Letting people in, what members are granted, and each person's say over their own profile."""

from gateway.commands.people import Membership
from gateway.commands.profile import OwnProfile
from hermes.runtime.app import App
from profiles.lifecycle import operations
from profiles.people import admissions


async def install(app: App) -> None:
    ctx, runner, grants = app.ctx, app.runner, app.ctx.settings.grants
    app.tools.grants = app.commands.grants = grants
    limits = {
        name: at.platform.capabilities.max_upload_bytes for name, at in runner.supervisors.items()
    }
    app.commands.add(*Membership(ctx, runner.pairing).commands())
    app.commands.add(*OwnProfile(ctx, limits).commands())
    await admissions.defer_to_settings(ctx)
    if runner.supervisors.keys() & ctx.settings.platforms.keys():
        app.services.append(runner.pairing.offer_ownership)
    app.services.append(lambda: operations.sweep(ctx.home))
