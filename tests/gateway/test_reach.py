"""Which chats a member's messages and jobs can reach, on each platform."""

from profiles.people.targets import OUT_OF_REACH
from tests.bot import ALICE, BOB


async def test_a_thread_is_reached_only_by_those_who_were_seen_in_it(gateway, server):
    group = {"chat": server.group(1), "mention": True}
    await gateway.ask(BOB, "hello")
    opening = await gateway.tell(ALICE, "hello", **group)
    await gateway.settled()
    other = await server.say(BOB, "between us", chat=group["chat"])
    theirs = await server.open_thread(group["chat"], other)
    await gateway.ask(BOB, "hello", thread=theirs, **group)
    ours = await server.open_thread(group["chat"], opening)
    await gateway.ask(ALICE, "hello", thread=ours, **group)

    chat, job = f"{server.name}:{group['chat']}", {"schedule": "in 1 hour", "text": "psst"}
    for thread in (theirs, server.dm(BOB)):
        target = f"{chat}:{thread}"
        assert OUT_OF_REACH in await gateway.use(ALICE, "send_message", target=target, message="a")
        result = await gateway.use(ALICE, "cronjob", action="create", deliver=[target], **job)
        assert OUT_OF_REACH in result
    await gateway.use(ALICE, "send_message", target=f"{chat}:{ours}", message="Lunch")
    assert [m.thread for m in server.shown.values() if "Lunch" in m.text] == [ours]
