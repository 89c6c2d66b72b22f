"""What happens when someone who is not allowed writes in private."""

import logging

from adapters.base import Message
from profiles.household import Household
from profiles.store.database import Transaction

log = logging.getLogger(__name__)


class Doorkeeper:
    def __init__(self, household: Household) -> None:
        self._household = household

    async def answer(self, tx: Transaction, message: Message) -> None:
        platform = message.address.platform
        log.warning(
            "Ignored %s:%s. To let them in, add that id to %s_ALLOWED_USERS.",
            *(platform, message.sender.id, platform.upper()),
        )
