"""`hermes eval`."""

import hashlib
import json
import sys
from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from agent.model import ModelError
from agent.providers.endpoints import filled_in
from hermes.cli.common import AsJson, Switch, print_rows
from hermes.evaluation.results import Result, ResultsFile, totals
from hermes.evaluation.run import Setup, run_task
from hermes.evaluation.tasks import Task, choose, load_tasks
from profiles.base.errors import HermesError
from profiles.home import Home
from profiles.settings.load import load_settings
from profiles.settings.models import ModelSettings
from profiles.settings.schema import Settings


async def evaluate(
    *names: str,
    model: str | None = None,
    results: Path = Path("hermes-eval.jsonl"),
    resume: Switch = False,
    bare_prompt: Switch = False,
    only_list: Annotated[Switch, Parameter(name="--list")] = False,
    as_json: AsJson = False,
) -> None:
    """Try a model on everyday tasks, each in a throwaway home.

    Parameters
    ----------
    names
        Tasks, sets or languages to run. The default is every task.
    model
        Another of your models. Any other name takes the main model's settings.
    results
        The file that each result is added to.
    resume
        Skip the tasks that the file has results for, with this model and these settings.
    bare_prompt
        Replace the system prompt with one sentence, to see what the prompt adds.
    only_list
        List the tasks, and run nothing.
    """
    tasks = choose(load_tasks(), names)
    if only_list:
        rows = [
            {"task": t.id, "set": t.set, "language": t.language, "request": " ".join(t.say)}
            for t in tasks
        ]
        print_rows(rows, as_json, ("task", "set", "language", "request"), "")
        return
    settings = load_settings(Home.from_environment())
    setup = Setup(_chosen_model(settings, model), bare_prompt, settings.sandbox.kind)
    done = await _run_all(tasks, setup, ResultsFile(results), resume)
    if as_json:
        report = {"model": setup.model.name, "bare_prompt": bare_prompt, "sets": totals(done)}
        print(json.dumps(report | {"tasks": [*map(asdict, done)]}, indent=2))
        return
    print(f"\n{setup.model.name}{', with a bare prompt' if bare_prompt else ''}")
    sets = [
        {"set": name, **total, "passed": f"{total['passed']} of {total['tasks']}"}
        for name, total in totals(done).items()
    ]
    columns = ("set", "passed", "model_calls", "tool_calls", "input_tokens", "output_tokens")
    print_rows(sets, False, columns, "")


def _chosen_model(settings: Settings, name: str | None) -> ModelSettings:
    main = settings.model
    configured = (main, *settings.fallback_providers, *settings.models)
    named = (each for each in configured if name in (None, each.name))
    model = filled_in(
        next(named, main.model_copy(update={"name": name, "context_length": None})), main
    )
    if model.is_added:
        raise HermesError(
            f"{model.name} is a plugin's model, and an evaluation loads no plugins. "
            "Choose another with --model."
        )
    return model


async def _run_all(
    tasks: Sequence[Task], setup: Setup, file: ResultsFile, resume: bool
) -> list[Result]:
    file.prepare()
    saved, done = file.read() if resume else {}, []
    print(f"Results are added to {file.path}.", file=sys.stderr)
    for number, task in enumerate(tasks, 1):
        print(f"[{number}/{len(tasks)}] {task.id}: ", end="", file=sys.stderr, flush=True)
        if (result := saved.get(key := _key(task, setup))) is None:
            try:
                result = await run_task(task, setup)
            except ModelError as error:
                print("not run", file=sys.stderr)
                raise HermesError(f"{error} Then go on with --resume.") from None
            file.add(key, setup.model.name or "", result)
        verdict = "passed" if result.passed else f"FAILED, {'; '.join(result.problems)}"
        spent = f"model calls: {result.model_calls}, {result.seconds:.0f} s"
        print(f"{verdict} ({'from the file' if key in saved else spent})", file=sys.stderr)
        done.append(result)
    return done


def _key(task: Task, setup: Setup) -> str:
    """It changes with whatever could change the result."""
    model = setup.model.model_dump_json(exclude={"api_key", "timeout"})
    parts = (version("hermes-gateway"), task.model_dump_json(), model, setup.bare_prompt)
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
