"""The terminal."""

import asyncio
import contextlib
import json
import os
import pty
from pathlib import Path

from profiles.home import Home
from tests.bot import OWNER, Bot, write_settings
from tests.commands import HERMES, hermes, hermes_process
from tests.standins.model import Call, Refuse
from tests.waiting import until


async def test_with_no_model_and_no_terminal_it_says_what_to_set():
    ran = await hermes_process()
    assert ran.code == 1
    assert "HERMES_MODEL" in ran.err


async def test_alone_it_opens_the_home_and_leaves_other_platforms_queued(home, model, telegram):
    write_settings(home, model, telegram)
    await hermes("send", "telegram:1001", "for later")
    model.answers("\x1b]0;title\x07plain")
    piped = await hermes_process("chat", stdin="remember ferns\n")
    assert (piped.code, piped.out, piped.err) == (0, "]0;titleplain\n", "")

    model.answers(Refuse(401))
    failed = await hermes_process("chat", "-q", "-and now?")
    assert (failed.code, failed.out) == (1, "")
    assert "key" in failed.err
    assert "remember ferns" in json.dumps(model.requests[-1])
    assert telegram.calls == []
    assert (await hermes("outbox")).out.count("pending") == 1


async def test_the_terminal_is_the_owner_with_the_owners_files(bot, model):
    await bot.use(OWNER, "write_file", path="note.txt", content="ferns")
    model.answers(Call("send_file", path="note.txt"), "Here it is.")
    ran = await hermes("chat", "-q", "send it")
    assert ran.out == "Here it is.\n"
    assert Path(ran.err.split("`")[1]).read_text() == "ferns"


async def test_a_home_too_deep_for_a_socket_path_works(tmp_path, monkeypatch, model, telegram):
    home = Home(tmp_path / ("deep" * 30))
    home.create()
    monkeypatch.setenv("HERMES_HOME", str(home.root))
    bot = await Bot(home, model, telegram).start()
    assert "You said" in (await hermes("chat", "-q", "hi")).out
    await bot.stop()


@contextlib.asynccontextmanager
async def in_a_terminal():
    """Yield the process, a way to type, and a way to wait for text on its screen."""
    ours, theirs = pty.openpty()
    screen, loop = bytearray(), asyncio.get_running_loop()
    loop.add_reader(ours, lambda: screen.extend(os.read(ours, 65536)))
    process = await asyncio.create_subprocess_exec(
        HERMES,
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        env=os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"},
    )
    try:
        yield (
            process,
            lambda keys: os.write(ours, keys.encode()),
            lambda text: until(lambda: text.encode() in screen),
        )
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        loop.remove_reader(ours)
        os.close(ours)
        os.close(theirs)


async def test_with_no_token_it_chats_in_the_terminal(home, model):
    async def endless():
        yield "streaming-words "
        await asyncio.Event().wait()

    write_settings(home, model)
    model.answers("Use List<String> here", endless())
    async with in_a_terminal() as (process, press, shows):
        await shows("Ctrl-D")
        await shows("> ")
        press("hi\r")
        await shows("Use List<String> here")
        press("/set\t")
        await shows("home")
        press("\r")
        await shows("your home channel")
        press("go on\r")
        await shows("-words")
        press("\x03")
        await shows("Stopped.")
        press("\x04")
        assert await process.wait() == 0
