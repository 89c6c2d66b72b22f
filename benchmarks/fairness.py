"""A newcomer's turn, while one member takes all that they can of each resource in turn.

Run it as `python -m benchmarks.fairness [CASE ...]`. docs/performance.md gives the method.
"""

import argparse
import asyncio
import contextlib
import itertools
import json
import logging
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time

from benchmarks.harness import GatewayBench, answer_to
from profiles.home import Home
from tests.mounts import with_small_disk
from tests.standins.model import Call, Refuse, tool_results
from tests.waiting import until

MAX_SLOWDOWN = 3
GREEDY, TURNS, PAUSE, GIVE_UP_SECONDS = 2, 15, 0.3, 20
TOPICS, GROUPS = 160, 10
DISK_MB, FILE_MB = 256, 40
DOWNLOADS, LINE_BYTES_PER_SECOND = 20, 125 * 10**6
REQUESTS_PER_SECOND = 10
ON_A_SMALL_DISK = "--on-a-small-disk"


class FairnessBench(GatewayBench):
    """A gateway with one greedy member. `greedy_script` answers that member's requests."""

    def __init__(self):
        super().__init__(GREEDY + 1 + 2 * TURNS)
        self._newcomers = iter(self.people[GREEDY:])
        self.greedy_script, self.asked, self.refuse = never, 0, lambda: None
        self.errors = []  # of the member's tools, which would leave the resource unused

    async def begin(self):
        # Lifted, since a patient member gets as far under them.
        budgets = dict.fromkeys(("member_daily_tokens", "home_daily_tokens"), 10**12)
        settings = {"limits": {"messages_per_minute": 10_000}, "budgets": budgets}
        settings["boundaries"] = {"allowed_networks": ["127.0.0.1/32"]}  # the site to download from
        (self.home / "config.yaml").write_text(json.dumps(settings))
        self.model.script = self._answer
        await self.start()
        await self.turn(next(self._newcomers))
        await self.telegram.say(GREEDY, "/start")
        self.profile = self.home / "profiles" / f"telegram-{self.telegram.user(GREEDY)}"

    def _answer(self, request):
        if "greedy" not in json.dumps(request["messages"][1:]):
            return self.refuse() or answer_to(request)
        self.asked += 1
        self.errors += [text for text in tool_results(request)[-1:] if text.startswith("Error")]
        return self.refuse() or self.greedy_script(request)

    async def newcomers(self):
        """The seconds that each took for a first turn. One that gets no answer ends the count."""
        seconds = []
        for person in itertools.islice(self._newcomers, TURNS):
            await asyncio.sleep(PAUSE)
            try:
                seconds.append(await asyncio.wait_for(self.turn(person), GIVE_UP_SECONDS))
            except TimeoutError:
                return [float("inf")]
        return seconds

    async def in_topics(self, count):
        for number in range(count):
            group = self.telegram.group(number % GROUPS)
            topic = await self.telegram.open_thread(group, "")
            await self.telegram.say(GREEDY, "greedy", chat=group, thread=topic, mention=True)
        await asyncio.sleep(3 + count / 40)

    async def in_groups(self, text, each):
        for _, number in itertools.product(range(each), range(GROUPS)):
            await self.telegram.say(GREEDY, text, chat=self.telegram.group(number))
        await asyncio.sleep(5)

    def workspaces(self):
        names = (f"telegram-group-{self.telegram.group(number)}" for number in range(GROUPS))
        for name in names:
            (folder := self.home / "profiles" / name / "workspace").mkdir(parents=True)
            yield folder


async def never(_):
    await asyncio.sleep(3600)


def repeating(tool, **arguments):
    """A model that asks for the same again, a second after each result."""

    async def greedy_script(request):
        await asyncio.sleep(1 if tool_results(request) else 0)
        return Call(tool, **arguments)

    return greedy_script


async def conversations(bench):
    await bench.in_topics(TOPICS)


async def job_runs(bench):
    creator = bench.profile.name
    job = {"schedule": "in 1 second", "prompt": "greedy", "creator": creator}
    job["deliver"] = [f"telegram:{bench.telegram.dm(GREEDY)}"]
    for workspace in bench.workspaces():
        write_jobs(workspace.parent, [job | {"id": f"j{number}"} for number in range(8)])
    await asyncio.sleep(15)  # files are looked at every 10 s


async def tasks(bench):
    await bench.in_groups("/board add greedy", each=8)


async def commands(bench):
    bench.greedy_script = repeating("terminal", command="yes & sha256sum /dev/zero")
    await bench.in_topics(60)


async def searches(bench):
    for workspace in bench.workspaces():
        (workspace / "a.txt").write_text("a" * 100)
    bench.greedy_script = repeating("search_files", pattern="(a+)+b")
    await bench.in_topics(60)


async def threads(bench):
    for workspace in bench.workspaces():
        (workspace / "a.txt").write_text("a\n" * 2**20)
    edit = {"old_string": "a", "new_string": "a", "replace_all": True}
    bench.greedy_script = repeating("patch", path="a.txt", **edit)
    await bench.in_topics(60)


async def small_writes(bench):
    for workspace, number in itertools.product(bench.workspaces(), range(30_000)):
        (workspace / str(number)).touch()
    names = itertools.count()
    bench.greedy_script = lambda request: repeating(
        "write_file", path=f"n{next(names)}", content="a"
    )(request)
    await bench.in_topics(GROUPS)


async def sent_files(bench):
    for workspace in bench.workspaces():
        with (workspace / "a.bin").open("wb") as file:
            file.truncate(FILE_MB * 2**20)
    bench.greedy_script = repeating("send_file", path="a.bin")
    await bench.in_topics(GROUPS)


async def downloads(bench):
    async def endless(reader, writer):
        with contextlib.suppress(OSError, asyncio.CancelledError):
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            while True:
                writer.write(bytes(2**17))
                await writer.drain()
                await asyncio.sleep(DOWNLOADS * 2**17 / LINE_BYTES_PER_SECOND)

    site = await asyncio.start_server(endless, "127.0.0.1")
    fetch = f"curl -s --noproxy '' -o /dev/null http://127.0.0.1:{site.sockets[0].getsockname()[1]}"
    bench.greedy_script = repeating("terminal", command=fetch)
    await bench.in_topics(DOWNLOADS)
    return asyncio.create_task(site.serve_forever())


async def jobs_file(bench):
    async def rewrite():
        for round_ in itertools.count():
            job = {"text": f"greedy {round_}", "timezone": "Europe/Paris"}
            times = (f"{number % 60} {number % 24} 29 2 *" for number in range(2000))
            write_jobs(
                bench.profile,
                [job | {"schedule": at, "id": f"j{number}"} for number, at in enumerate(times)],
            )
            await bench.telegram.say(GREEDY, "/cron show j1")
            bench.asked += 1
            await asyncio.sleep(2)

    return asyncio.create_task(rewrite())


async def rate(bench):
    times = []

    def refuse():
        times[:] = [at for at in times if at > time.monotonic() - 1]
        if len(times) >= REQUESTS_PER_SECOND:
            return asyncio.sleep(0, Refuse(429, "Rate limit reached", retry_after=1))
        return times.append(time.monotonic())

    bench.refuse = refuse
    bench.greedy_script = lambda _: asyncio.sleep(0, Call("todo"))
    await bench.in_topics(60)


async def disk(bench):
    fill = "for n in $(seq 900); do head -c 1M /dev/zero > $RANDOM$RANDOM; done"
    bench.greedy_script = repeating("terminal", command=fill)
    await bench.in_topics(GROUPS)
    await until(lambda: Home(bench.home).disk.space().is_low)


def write_jobs(profile, jobs):
    (profile / "cron").mkdir(parents=True, exist_ok=True)
    (draft := profile / "cron" / "draft").write_text(json.dumps({"jobs": jobs}))
    draft.replace(profile / "cron" / "jobs.json")


CASES = {
    case.__name__: case
    for case in (
        *(conversations, job_runs, tasks, commands, searches),
        *(threads, small_writes, sent_files, downloads, jobs_file, rate, disk),
    )
}


async def measure(name):
    async with FairnessBench() as bench:
        await bench.begin()
        idle = statistics.median(await bench.newcomers())
        background_task = await CASES[name](bench)
        began, used = time.monotonic(), bench.cpu_seconds()
        busy = await bench.newcomers()
        cores = (bench.cpu_seconds() - used) / (time.monotonic() - began)
        if background_task:
            background_task.cancel()
        if bench.errors or not bench.asked:
            sys.exit(f"{name}: the member's work did not run. {''.join(bench.errors[:1])}")
    median = statistics.median(busy)
    figures = (f"{1000 * seconds:,.0f}" for seconds in (idle, median, max(busy)))
    print(f"| {name} | {' | '.join(figures)} | {median / idle:.1f} | {cores:.1f} |", flush=True)
    return median <= MAX_SLOWDOWN * idle


def passes(name, *, on_a_small_disk):
    if name != "disk" or on_a_small_disk:
        return asyncio.run(measure(name))
    with tempfile.TemporaryDirectory() as folder:
        again = [sys.executable, "-m", "benchmarks.fairness", name, ON_A_SMALL_DISK]
        command = with_small_disk(folder, DISK_MB, again)
        return subprocess.call(command, env=os.environ | {"TMPDIR": folder}) == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument(ON_A_SMALL_DISK, action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.cases) - CASES.keys():
        parser.error(f"There is no case {min(unknown)}. Choose from {', '.join(CASES)}.")
    logging.getLogger("aiohttp.server").disabled = True  # the stand-ins' client is killed
    if not options.on_a_small_disk:
        print(
            "| Taken | Idle, ms | Meanwhile, ms | Slowest, ms | Times idle | Cores busy |",
            flush=True,
        )
        print("|---|---|---|---|---|---|", flush=True)
    elif shutil.disk_usage(tempfile.gettempdir()).total > DISK_MB * 2**20:
        sys.exit("This is no small disk, so it will not be filled.")
    names = options.cases or CASES
    if slow := [n for n in names if not passes(n, on_a_small_disk=options.on_a_small_disk)]:
        sys.exit(f"Over {MAX_SLOWDOWN} times idle: {', '.join(slow)}.")


if __name__ == "__main__":
    main()
