"""Helpers for the tests of the platforms' contract."""

from profiles.people.identity import Address
from profiles.store.outbox import OutboxMessage
from tests.clocks import StillClock
from tests.standins.model import last_text, text_of

SOURCE = "\n\n".join(f"Paragraph {n}: " + "lorem ipsum " * 40 + "end." for n in range(40))


def last_word(request):
    return last_text(request).partition("[Quoted")[0].split()[-1]


def prompt(request, role="user"):
    return "\n".join(text_of(m) for m in request["messages"] if m["role"] == role)


def latest(server):
    return [*server.shown.values()][-1]


def in_parts(bot, server, count):
    """A text that this platform cuts into `count` messages, and what they show."""
    platform, paragraphs = bot.app.runner.supervisors[server.name].platform, SOURCE.split("\n\n")
    texts = ("\n\n".join(paragraphs[:length]) for length in range(1, len(paragraphs)))
    text = next(text for text in texts if len(platform.render(text)) == count)
    return text, [part.text for part in platform.render(text)]


async def start_on_still_clock(bot):
    """Start it on a clock that only the test moves, so that no turn is slow by accident."""
    bot.clock = StillClock()
    return await bot.start()


async def queue(bot, server, chat, text="", **fields):
    async with bot.db.transaction() as tx:
        await bot.ctx.outbox.add(tx, Address(server.name, chat), OutboxMessage(text=text, **fields))


async def count_queued(bot):
    return await bot.db.value("SELECT COUNT(*) FROM outbox WHERE state IN ('pending', 'sending')")


async def deliver(bot):
    """Move the clock on until the outbox is empty."""

    async def done():
        return not await count_queued(bot)

    await bot.hurry(done, step=0.5)


def drop_connection(server, stage):
    """Once, before or after the next message lands."""
    left = [stage]

    async def fault(at, text):
        return at in left and not left.clear()

    server.fault = fault
