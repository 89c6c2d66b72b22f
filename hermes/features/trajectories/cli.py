"""`hermes trajectories`."""

import contextlib
import json
import sys
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

from adapters import control_socket
from agent.trajectories.export import Export
from hermes.cli.common import ProfileName, opened_home, require_profile
from profiles.base.errors import HermesError
from profiles.base.files import replacing
from profiles.context import HomeContext
from profiles.profile import OWNERS_PROFILE

app = App(name="trajectories")
Outcome = Literal["success", "unknown", "partial", "failure"]


@app.command
async def export(
    file: Annotated[Path, Parameter(allow_leading_hyphen=True)] = Path("-"),
    /,
    *,
    profile: ProfileName = OWNERS_PROFILE,
    outcome: Annotated[tuple[Outcome, ...], Parameter(negative=())] = ("success", "unknown"),
) -> None:
    """Write a profile's runs as ShareGPT JSONL, each with five rewards.

    Parameters
    ----------
    file
        A new file, or - for standard output.
    outcome
        Keep the runs with this outcome. Repeat it for several.
    """
    piped, file, count = str(file) == "-", file.expanduser(), 0
    async with opened_home() as ctx:
        require_profile(ctx.home, profile)
        runs = Export(ctx, profile, outcome, **await _tools(ctx))
        try:
            if not piped and file.exists():
                raise HermesError(f"{file} exists. Name a new file.")
            with contextlib.nullcontext(sys.stdout) if piped else replacing(file) as out:
                async for line in runs.lines():
                    # In ASCII for a pipe, whose encoding may be anything.
                    print(json.dumps(line, ensure_ascii=piped), file=out)
                    count += 1
                if not count:
                    raise HermesError(
                        f"{profile} has no run to export.{_left_out(runs)} "
                        "Try another --outcome or --profile."
                    )
        except BrokenPipeError:
            raise
        except OSError as error:
            raise HermesError(
                f"Cannot write {file}: {error.strerror}. Check the path and the disk space."
            ) from error
    print(f"Exported {count} run{'' if count == 1 else 's'}.{_left_out(runs)}", file=sys.stderr)


async def _tools(ctx: HomeContext) -> control_socket.Json:
    """Only a running gateway knows those of its MCP servers."""
    with contextlib.suppress(control_socket.NotRunning):
        return await control_socket.ask(ctx.home, "tools")
    from hermes.features.trajectories.feature import catalogue
    from hermes.ops.doctor.dry_build import dry_build

    return catalogue(await dry_build(ctx.home, ctx.settings))


def _left_out(runs: Export) -> str:
    reasons = ", ".join(f"{count} {reason}" for reason, count in runs.left_out.most_common())
    return f" Left out: {reasons}." if reasons else ""
