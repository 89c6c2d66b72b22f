"""A scripted planner, builder and reviewer, and a real repository for them to work on."""

import inspect
import json
import subprocess
from collections import defaultdict

from agent.context.prompt import template
from tests.standins.model import Call, last_text, text_of, tool_results
from tests.waiting import until

APPROVAL = {"correctness": "pass", "security": "pass", "standards": "pass", "findings": []}


def rejection(area, finding):
    return APPROVAL | {area: "fail", "findings": [finding]}


def plan_of(*tasks, **more):
    return {"tasks": [{"title": t} if isinstance(t, str) else t for t in tasks], **more}


def writing(files, report="Written."):
    """A builder that writes these files, and then reports."""

    def build(request):
        calls = [Call("write_file", path=path, content=text) for path, text in files.items()]
        return report if tool_results(request) else calls

    return build


def calling(call):
    """One that makes the call, and reports its result."""
    return lambda request: next(iter(tool_results(request)), call)


class ScriptedRoles:
    """Scripted roles. Each has a list of answers, one for each run, of which the last repeats.

    An answer is anything that the model can give, a dict for JSON, or a function of the request.
    """

    def __init__(self, model, *, plan=(), build=("Built.",), review=(APPROVAL,), chat=("Hi.",)):
        self.answers = {"plan": plan, "build": build, "review": review, "chat": chat}
        self.runs = defaultdict(list)  # the first request of each
        model.script = self._answer

    def prompts(self, role):
        return [last_text(request) for request in self.runs[role]]

    async def _answer(self, request):
        system = text_of(request["messages"][0])
        role = next((r for r in ("plan", "build", "review") if template(r) in system), "chat")
        if not tool_results(request):
            self.runs[role].append(request)
        answers = self.answers[role]
        answer = answers[min(len(self.runs[role]), len(answers)) - 1]
        answer = answer(request) if callable(answer) else answer
        answer = await answer if inspect.isawaitable(answer) else answer
        return json.dumps(answer) if isinstance(answer, dict) else answer


def git(folder, *words):
    who = ["-c", "user.name=Ann", "-c", "user.email=ann@example.com"]
    environment = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": "/dev/null"}
    done = subprocess.run(
        ["git", *who, *words], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert not done.returncode, done.stderr
    return done.stdout.strip()


def make_repository(folder, files):
    folder.mkdir(parents=True)
    git(folder, "init", "--initial-branch=main")
    for name, text in files.items():
        (folder / name).write_text(text)
    git(folder, "add", "--all")
    git(folder, "commit", "--message=Begin")
    return folder


async def wait_for_state(bot, table, number, state, *, hurry=False):
    """The row, once it is in that state. `hurry` skips the pauses between tries."""

    async def there():
        if hurry and await bot.db.value(
            """SELECT NOT EXISTS (SELECT 1 FROM leases)
               AND EXISTS (SELECT 1 FROM tasks WHERE retry_at > $1)""",
            bot.clock.now(),
        ):
            bot.clock.advance(5)
        return await bot.db.one(
            f"SELECT * FROM {table} WHERE id = $1 AND state = $2", number, state
        )

    row = await until(there)
    await bot.settled()
    return row


def last_shown(bot, user):
    return [m for m in bot.chat.shown.values() if m.chat == bot.chat.dm(user)][-1]


async def press(bot, user, label):
    latest = [message for message in bot.chat.shown.values() if label in message.buttons][-1]
    await bot.chat.press(user, latest, label)
