"""The bot knows its user and itself: their commands, its manual, and each platform's hints."""

import re

import pytest

from agent.records import MARK
from gateway.outbound.hints import CommandHints
from hermes.features.manual.search import search
from tests.bot import ALICE, OWNER, Bot
from tests.standins.model import Call, Refuse, text_of, tool_results
from tests.standins.slack import SlackServer
from tests.waiting import until

MODELS = {
    "model": {"input_price": 3, "output_price": 15},
    "models": [{"name": "small", "input_price": 0.1, "output_price": 0.4}],
}


def send(command):
    return Call("chat_command", command=command)


async def results(bot, user, words, *calls, **where):
    bot.model.answers(list(calls), "Done.")
    await bot.ask(user, words, **where)
    return tool_results(bot.model.requests[-1])[-len(calls) :]


def prompt(model):
    return text_of(model.requests[-1]["messages"][0])


async def test_it_does_what_the_persons_commands_could_and_no_more(idle_bot, model):
    bot = await idle_bot.start(**MODELS, grants={"withheld_commands": ["sethome"]})

    _, shown = await results(
        bot, ALICE, "Set my time zone to Tokyo", send("/timezone Tokyo"), send("timezone")
    )
    assert "Asia/Tokyo" in shown
    assert re.search(r'You talk with ".+", a member of this bot', prompt(model))
    assert "Telegram" in prompt(model)

    listed, _ = await results(
        bot, ALICE, "use the cheaper model", send("/model"), send("/model small")
    )
    assert "`small`: 0.1 in and 0.4 out" in listed
    await bot.ask(ALICE, "hello")
    assert model.requests[-1]["model"] == "small"

    refused = await results(
        bot, ALICE, "Try these", *map(send, ("/people", "/sethome", "/cron run 1", "/nonsense"))
    )
    reasons = ("is for owners", "has not granted", "Use the tool cronjob", "no such command")
    assert all(reason in text for reason, text in zip(reasons, refused, strict=True))

    own = ("/approve", "/people approve K7M2", "/link", "/forget", "/readonly off", "/undo", "/new")
    typed = await results(bot, OWNER, "Try these", *map(send, own))
    assert all(f"Tell them to type `{c}`" in text for c, text in zip(own, typed, strict=True))
    assert "an owner of this bot" in prompt(model)

    await results(bot, OWNER, "Send me my data", send("/export"))
    assert [name for m in bot.chat.shown.values() for name in m.files] == ["default.zip"]

    task = Call("delegate_task", tasks=[{"goal": "Set the zone"}])
    model.answers(task, send("/timezone Lima"), "I could not.", "Done.")
    await bot.ask(OWNER, "Have a subagent do it")
    assert "no tool named chat_command" in tool_results(model.requests[-2])[-1]


async def test_what_lasts_or_is_personal_is_asked_about_in_a_group(bot, model, telegram):
    group = {"chat": telegram.group(1), "mention": True}
    for command, where in (("/timezone Lima", group), ("/usage", group), ("/persona Rude", {})):
        seen = set(telegram.shown)
        model.answers(send(command), "Done.")
        await bot.tell(ALICE, "Go on", **where)
        [request] = await until(
            lambda seen=seen: [m for m in telegram.shown.values() if m.id not in seen and m.buttons]
        )
        assert f"command: {command}" in request.text
        await telegram.press(ALICE, request, "Deny")
        await bot.settled()
    assert "not set" in await bot.ask(ALICE, "/timezone")


async def test_only_an_owner_switches_to_a_model_that_the_provider_lists(idle_bot, model, home):
    bot = await idle_bot.start(model={"name": "stand-in-mini"})  # the provider lists stand-in

    assert "also has, among others: stand-in" in await bot.ask(OWNER, "/model nonsense")
    assert "stand-in-mini" in await bot.ask(ALICE, "/model stand-in")
    assert await bot.ask(OWNER, "/model stand-in") == "Now using stand-in."
    await bot.restart(model={"name": "stand-in-mini"})
    await bot.ask(OWNER, "hello")
    assert model.requests[-1]["model"] == "stand-in"
    (home.profiles / f"telegram-{bot.chat.user(ALICE)}/config.yaml").write_text("model: stand-in")
    assert "no longer set up" in await bot.ask(ALICE, "hello")


async def test_what_the_model_is_told_of_its_tools_and_folders(
    idle_bot, model, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path))
    (shop := tmp_path / "projects/shop").mkdir(parents=True)
    (shop / "a.txt").write_text("apples")
    (tmp_path / "other.txt").write_text("private")
    bot = await idle_bot.start(boundaries={"allowed_file_paths": ["~/projects"]})
    reads = [
        Call("read_file", path=p) for p in ("~/projects/shop/a.txt", "~/projects/../other.txt")
    ]

    read, outside, missed, slow = await results(
        bot,
        OWNER,
        "read ~/projects/shop/a.txt",
        *reads,
        Call("find_tools", query="xylophone"),
        Call("terminal", command="true", timeout=3600),
    )

    assert "apples" in read and "outside the workspace" in outside
    assert f"besides the workspace: {tmp_path}/projects" in prompt(model)
    assert missed.startswith("Nothing matched.")
    assert "lowered to 600 s" in slow
    assert "behind find_tools: delegating" in prompt(model)
    tools = {each["function"]["name"]: each["function"] for each in model.requests[-1]["tools"]}
    assert all(w in tools["terminal"]["description"] for w in ("600 s", "proxy", "Allowed folders"))
    assert "does not exist" in (await results(bot, ALICE, "Read it", reads[0]))[0]
    assert "projects" not in prompt(model)


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("How do I let my son in?", "pairing code"),
        ("add a user", "pairing code"),
        ("how do I back up?", "hermes backup"),
        ("transcribe voice messages", "transcription"),
        ('"NEAR( * OR', ""),
    ],
)
def test_the_manual_answers_in_a_few_short_sections(question, answer):
    found = search(question)
    assert answer in "".join(found[:2]) and len("".join(found)) < 5000


async def test_on_slack_the_bots_own_hints_use_its_form_and_nothing_else_changes(home, model):
    async with SlackServer() as slack:
        bot = await Bot(home, model, slack).start()
        try:
            listed = await bot.ask(OWNER, "!help")
            assert "!new: " in listed and not re.search(r"/\w", listed)
            assert "!resume" not in await bot.ask(OWNER, "!sessions")
            assert "See !sessions." in await bot.ask(OWNER, "!resume 99")

            manual, typed = await results(
                bot,
                OWNER,
                "how do I let my son in?",
                Call("read_manual", query="how do I let my son in?"),
                send("!people approve K7M2"),
            )
            assert "`!people approve CODE`" in manual and "`!people approve K7M2`" in typed

            words = "GET /status answers 200"
            here = f"slack:{slack.dm(OWNER)}"
            model.answers(Call("send_message", target=here, message=words), words)
            assert (await bot.ask(OWNER, "Say it twice")).count(words) == 2
            await bot.ask(OWNER, f"!persona {words}")
            assert await bot.ask(OWNER, "!persona") == words

            await bot.ask(OWNER, f"!cron remind in 5 minutes | {words}")
            job = await bot.db.value("SELECT job FROM jobs")
            assert "!status" not in await bot.ask(OWNER, f"!cron show {job}")

            model.answers(Refuse(400, "No"))
            assert "!new" in await bot.ask(OWNER, "hello")
        finally:
            await bot.stop()


def test_code_paths_and_quoted_text_are_no_hints():
    hints = CommandHints("!", {"new", "files", "redo"})
    kept = "/files/a /files.txt a/new /tmp https://a.org/new `cd /new` ` /new `\n```\n/new\n```"
    assert hints.in_notice(kept) == kept
    assert hints.in_notice("“Check /files”: see /files") == "“Check /files”: see !files"
    assert hints.in_notice("Try /new, (/files) or `/files trust /new`.") == (
        "Try !new, (!files) or `!files trust /new`."
    )
    assert hints.in_written_text(f"/new{MARK}") == "/new" + MARK.replace("/", "!")
