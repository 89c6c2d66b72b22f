"""Pairing, revoking, linking accounts, and what members are granted."""

import asyncio
import json
import re

import pytest

from agent.learning.procedure.store import ProcedureStore
from hermes.runtime.serve import run_app
from profiles.base.clock import Clock
from profiles.base.errors import HermesError
from profiles.base.files import write_text
from profiles.people.targets import home_channels
from profiles.settings.schema import Settings
from profiles.store.outbox import DAY
from tests.agent.learning.learning_bot import LearningBot
from tests.bot import ALICE, BOB, OWNER, STRANGER, context_in, settings_for
from tests.clocks import NOON, MovableClock
from tests.commands import hermes
from tests.standins.model import Call, tool_results
from tests.waiting import until


def profile_of(bot, user):
    return f"telegram-{bot.chat.user(user)}"


def question_to(bot, user):
    asked = [m for m in bot.chat.shown.values() if m.chat == bot.chat.dm(user) and m.buttons]
    return asked[-1] if asked else None


async def choose(bot, user, label):
    return await bot.ask(user, question_to(bot, user).buttons[label])


async def person(bot, user):
    return await bot.ctx.people.find("telegram", bot.chat.user(user))


async def agree_to_link(bot, first, second):
    offer = re.search(r"/link \w+", await bot.ask(first, "/link"))[0]
    assert f"telegram:{bot.chat.user(first)}" in await bot.ask(second, offer)
    await choose(bot, second, "Confirm")


async def test_the_printed_code_makes_one_owner(idle_bot, caplog, model):
    bot = await idle_bot.start(owners=[])
    code = re.search(r"code in private: (\w+)", caplog.text)[1]
    for text in (*["A" * 16] * 5, code):
        await bot.ask(8, text)
    assert await person(bot, 8) is None
    assert "now the owner" in await bot.ask(STRANGER, code.lower())
    assert "not the code" in await bot.ask(ALICE, f"/claim {code}")
    assert (await person(bot, STRANGER)).id == "default"
    assert model.requests == []


async def test_a_member_who_claims_brings_their_data_along(idle_bot, caplog):
    bot = await idle_bot.start(owners=[])
    await bot.ask(ALICE, "my topic")
    code = re.search(r"code in private: (\w+)", caplog.text)[1]
    assert "now the owner" in await bot.ask(ALICE, f"/claim {code}")
    assert (await person(bot, ALICE)).id == "default"
    assert "my topic" in await bot.ask(ALICE, "/sessions")


async def test_someone_who_is_refused_cannot_ask_again_for_a_week(bot):
    await bot.ask(OWNER, "/start")
    await bot.ask(STRANGER, "hello")
    await until(lambda: question_to(bot, OWNER))
    assert "Refused" in await choose(bot, OWNER, "Refuse")
    assert "used or expired" in await choose(bot, OWNER, "Approve")
    bot.clock.advance(6 * DAY)
    assert await bot.ask(STRANGER, "please") == ""
    bot.clock.advance(2 * DAY)
    assert "pairing code" in await bot.ask(STRANGER, "please")


async def test_a_stranger_is_answered_once_and_approved_by_a_button(bot, model):
    await bot.ask(OWNER, "/start")
    assert "pairing code" in await bot.ask(STRANGER, "hello")
    assert await bot.ask(STRANGER, "hello?") == ""
    request = await until(lambda: question_to(bot, OWNER))
    assert "for owners" in await bot.ask(ALICE, request.buttons["Approve"])
    assert model.requests == []
    assert "now a member" in await choose(bot, OWNER, "Approve")
    assert "used or expired" in await choose(bot, OWNER, "Refuse")
    assert "You said" in await bot.ask(STRANGER, "hello")


async def test_codes_are_few_and_expire(bot, telegram):
    for number in range(20, 32):
        await bot.tell(number, "hello")
    await bot.settled()
    rows = json.loads((await hermes("people", "list", "--json")).out)
    codes = [row["code"] for row in rows if row["code"]]
    assert len(codes) == 10
    assert (await hermes("people", "approve", codes[0].lower())).code == 0
    bot.clock.advance(3601)
    assert "expired" in await bot.ask(OWNER, f"/people approve {codes[1]}")


async def test_revoking_stops_a_turn_and_can_be_undone(bot, model):
    release = asyncio.Event()

    async def held(_):
        await release.wait()
        return "Too late"

    model.script = held
    await bot.tell(ALICE, "think")
    await until(lambda: model.requests)
    await bot.tell(ALICE, "/whoami")
    assert (await hermes("people", "revoke", profile_of(bot, ALICE))).code == 0
    await bot.settled()
    release.set()
    assert await bot.ask(ALICE, "hello?") == ""
    assert bot.chat.texts(bot.chat.dm(ALICE)) == ["Stopped."]
    assert await bot.ctx.people.get(profile_of(bot, ALICE)) is None
    await bot.ask(OWNER, f"/people restore {profile_of(bot, ALICE)}")
    await bot.ask(OWNER, f"/people promote {profile_of(bot, ALICE)}")
    alice = await person(bot, ALICE)
    assert (alice.id, alice.role) == (profile_of(bot, ALICE), "owner")
    assert "HERMES_OWNERS" in await bot.ask(ALICE, "/people revoke default")
    await bot.ask(OWNER, f"/people demote {profile_of(bot, ALICE)}")
    assert "for owners" in await bot.ask(ALICE, "/people")


async def test_linking_merges_everything_and_unlinking_leaves_it(bot):
    alice, bob = (bot.home.profiles / profile_of(bot, user) for user in (ALICE, BOB))
    for user, root in ((ALICE, alice), (BOB, bob)):
        await bot.ask(user, f"topic{user}")
        await bot.ask(user, "/sethome")
        write_text(root / "workspace/a.txt", f"file{user}")
        write_text(root / "memories/USER.md", f"fact{user}\n")
    await agree_to_link(bot, ALICE, BOB)
    assert (await person(bot, BOB)).id == bob.name
    assert "Linked" in await choose(bot, ALICE, "Confirm")
    assert {path.read_text() for path in alice.glob("workspace/*")} == {"file2", "file3"}
    assert (alice / "memories/USER.md").read_text().split() == ["fact2", "fact3"]
    assert not bob.exists()
    assert len(re.findall("topic[23]", await bot.ask(BOB, "/sessions"))) == 2

    await bot.ask(ALICE, "/unlink")
    assert "topic" not in await bot.ask(ALICE, "/sessions")
    assert "topic2" in await bot.ask(BOB, "/sessions")


async def test_linking_reports_clashes_and_a_job_reads_its_own_file(backend, bot, model):
    for user in (ALICE, BOB):
        await bot.use(user, "write_file", path="todo.txt", content=f"list{user}")
    await bot.ask(BOB, "/cron add every 1h | Read todo.txt")
    await agree_to_link(bot, ALICE, BOB)
    assert f"todo-{profile_of(bot, BOB)}.txt" in await choose(bot, ALICE, "Confirm")

    def reading(request):
        if read := tool_results(request):
            return read[-1]
        return Call(
            "read_file", path=re.search(r"Read (\S+)", request["messages"][-1]["content"])[1]
        )

    model.script = reading
    bot.clock.advance(3600)
    await bot.hurry(lambda: "list" in bot.chat.texts(bot.chat.dm(BOB))[-1])
    assert f"list{BOB}" in bot.chat.texts(bot.chat.dm(BOB))[-1]


async def test_accounts_on_three_platforms_become_one_person(trio, model):
    bot, (telegram, *others) = await trio.start(), trio.servers
    for server in others:
        await bot.ask(ALICE, f"topic-{server.name}", server=server)
        code = re.search(r"/link (\w+)", await bot.ask(ALICE, "/link"))[1]
        await bot.ask(ALICE, f"/link confirm {code}", server=server)
        assert "Linked" in await choose(bot, ALICE, "Confirm")
    for server in (telegram, *others):
        assert profile_of(bot, ALICE) in await bot.ask(ALICE, "/whoami", server=server)
    found = await bot.ask(ALICE, "/search topic")
    assert "topic-discord" in found and "topic-slack" in found
    assert "topic-" not in await bot.ask(BOB, "/search topic")


async def test_linking_adds_up_usage_and_unlinking_renews_no_budget(backend, idle_bot, model):
    idle_bot.clock = MovableClock(NOON)
    bot = await idle_bot.start()
    usage = bot.app.meter.budgets.usage_store
    for user in (ALICE, BOB):
        await bot.ask(user, "hello")
    _, together = await usage.today("")
    await agree_to_link(bot, ALICE, BOB)
    await choose(bot, ALICE, "Confirm")
    await bot.ask(BOB, "/unlink")
    report = [(row["person"], row["tokens"]) for row in await usage.report(1)]
    assert report == [(profile_of(bot, ALICE), together.tokens)]
    own, home = await usage.today(profile_of(bot, BOB))
    assert own.tokens == home.tokens == together.tokens
    bot.clock.advance(DAY)
    assert (await usage.today(profile_of(bot, BOB)))[0].tokens == 0


async def test_linking_keeps_two_procedures_of_one_name(idle_bot):
    learner = await LearningBot(bot := idle_bot).start()
    for user in (ALICE, BOB):
        await learner.teach(user=user)
    await agree_to_link(bot, ALICE, BOB)
    await choose(bot, ALICE, "Confirm")
    versions = await ProcedureStore(bot.db, profile_of(bot, ALICE)).versions()
    assert sorted(version.state for version in versions) == ["live", "retired"]
    assert len({version.procedure.name for version in versions}) == 2
    assert await learner.cost("weather in Rome", BOB) == 1


async def test_the_owners_profile_needs_their_word_and_goes_with_their_account(bot):
    await bot.ask(OWNER, "/sethome")
    await agree_to_link(bot, OWNER, ALICE)
    await choose(bot, ALICE, "Confirm")
    assert (await person(bot, ALICE)).role == "member"
    await choose(bot, OWNER, "Confirm")
    assert (await person(bot, ALICE)).id == "default"
    await bot.restart(owners=[f"telegram:{bot.chat.user(BOB)}"])
    assert [await person(bot, user) for user in (OWNER, ALICE)] == [None, None]
    assert await home_channels(bot.ctx, "default") == {}


async def forget(bot, user):
    await bot.ask(user, "/forget")
    assert "is erased" in await choose(bot, user, "Erase everything")


async def test_a_groups_work_goes_on_when_its_creator_is_forgotten(backend, bot, telegram):
    group, other = telegram.group(1), telegram.group(2)
    await bot.ask(ALICE, "/cron remind every 1h | Stand up", chat=group)
    await bot.ask(ALICE, "/board add Tidy up", chat=group)
    await bot.ask(ALICE, "/help", chat=other)
    await until(lambda: bot.db.value("SELECT state = 'done' FROM tasks"))
    await forget(bot, ALICE)
    bot.clock.advance(3600)
    await bot.hurry(lambda: "Stand up" in telegram.texts(group))
    assert [row[0] for row in await bot.db.all("SELECT chat FROM sightings")] == [group]
    assert await bot.db.value("SELECT text FROM tasks") == "Tidy up"


async def test_grants_bind_members_and_groups(idle_bot, telegram):
    bot = await idle_bot.start(grants={"tools": "*_file", "withheld_commands": "/persona"})
    assert "no tool named" in await bot.use(ALICE, "search_files", pattern="x")
    assert "no tool named" not in await bot.use(OWNER, "search_files", pattern="x")
    assert "not granted" in await bot.ask(OWNER, "/persona x", chat=telegram.group(1), mention=True)
    assert "persona" not in await bot.ask(ALICE, "/help")


async def test_a_misspelt_grant_stops_the_start(home, model):
    settings = Settings.model_validate(settings_for(model, grants={"withheld_tools": "termnal"}))
    with pytest.raises(HermesError, match="Did you mean terminal"):
        async with run_app(home, settings, Clock()):
            await asyncio.Event().wait()


@pytest.mark.parametrize("profile", ["default", "telegram-77", "slack-u1-2"])
async def test_a_channel_is_never_routed_to_a_person(home, profile):
    with pytest.raises(HermesError, match="private profile"):
        async with context_in(home, telegram={"channels": {"-1": {"profile": profile}}}):
            pass


async def test_a_channel_is_routed_to_a_named_profile(idle_bot, telegram):
    chat = telegram.group(1)
    bot = await idle_bot.start(telegram={"channels": {chat: {"profile": "team"}}})
    assert "profile: team" in await bot.ask(OWNER, "/whoami", chat=chat, mention=True)
