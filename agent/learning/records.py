"""The execution record that every run leaves."""

import json

from agent.turn import Answer, Ending, Turn
from profiles.identity import Address
from profiles.store.database import Transaction


async def write_record(tx: Transaction, turn: Turn, answer: Answer, now: float) -> None:
    calls = [
        {
            "tool": call.name,
            "arguments": call.arguments,
            "result": result.text,
            "failed": result.failed,
            "seconds": result.seconds,
        }
        for call, result in turn.exchanges()
    ]
    identity, spent = turn.identity, turn.spending
    await tx.execute(
        """INSERT INTO records (run, profile, person, address, kind, session, input, calls, output,
                                untrusted, started_at, seconds, model_calls, input_tokens,
                                output_tokens, ending, outcome)
           VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17)""",
        *(turn.key, turn.profile.name, identity.person, str(identity.address), turn.kind),
        *(turn.session, turn.request, json.dumps(calls, ensure_ascii=False), answer.text),
        *(turn.untrusted, turn.started_at, now - turn.started_at),
        *(spent.model_calls, spent.input_tokens, spent.output_tokens),
        *(answer.ending.value, _outcome(turn, answer)),
    )


def _outcome(turn: Turn, answer: Answer) -> str:
    # An answer proves nothing by itself: success takes a check or a person's word.
    if answer.failed:
        return "failure"
    gave_up = any(result.failed for _, result in turn.exchanges()[-1:])
    return "partial" if gave_up or answer.ending is not Ending.ANSWERED else "unknown"


async def note_reaction(
    tx: Transaction, chat: Address, message_id: str, person: str, thumb: int
) -> None:
    """Keep a thumb on the record of the run that sent the message, if there is one."""
    await tx.execute(
        """INSERT INTO reactions (run, person, thumb)
           SELECT run, $4, $5 FROM outbox JOIN records USING (run)
           WHERE platform = $1 AND chat = $2 AND acknowledgement = $3 AND state = 'delivered'
           LIMIT 1
           ON CONFLICT (run, person) DO UPDATE SET thumb = $5""",
        *(chat.platform, chat.chat, message_id, person, thumb),
    )
