"""The request in a turn, as distinct from what came with it."""

import itertools
from collections.abc import Sequence

from agent.messages import Message, UserMessage, has_attachment_note
from agent.records import REDO
from agent.turn import Turn


def opening_of(turn: Turn) -> list[Message]:
    return list(itertools.takewhile(lambda each: isinstance(each, UserMessage), turn.messages))


def notes_in(messages: Sequence[Message]) -> list[str]:
    """The texts that the gateway added, such as a skill or a job's previous report."""
    notes = (each for each in messages if isinstance(each, UserMessage) and each.at is None)
    return [note.text for note in notes if note.text != REDO]


def plain_request(turn: Turn) -> str:
    """The request, unless it came with a file, a quotation, a second message or its own tools."""
    opening = opening_of(turn)
    if opening != turn.messages and not turn.parked:  # a crash may have changed its course
        return ""
    if turn.job_binding:
        return turn.request
    like_a_chat = turn.only_tools is None and turn.profile.task_folder is None
    if turn.session is None and not (turn.kind == "task" and not turn.is_child and like_a_chat):
        return ""
    given = [message for message in opening if message != UserMessage(REDO)]
    match given[1:] if turn.skill else given:  # a skill's text comes first
        case [UserMessage(images=()) as sent] if sent.text == turn.request:
            attached = has_attachment_note(sent) or (sent.untrusted and turn.identity.private)
            return "" if attached else turn.request
    return ""
