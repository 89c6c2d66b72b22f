"""What test_isolation.py tries: one module for each feature. Every name below is optional.

    SETTINGS = {...}                    sections that the feature needs
    async def plant(bot, victim)        store `victim.secret` as the victim; keep ids in `.notes`
    def tools(victim)                   {"tool": [arguments, ...]}, for the model in Bob's turn
    def commands(victim)                {"command": ["arguments", ...]}, for Bob to send
    async def find_own(bot, victim)     a text that the victim gets, with their canary in it

Aim with `victim.word`, never with the canary itself. Bob approves whatever he is asked to.
"""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Victim:
    user: int
    profile: str
    root: Path  # the profile's folder
    chat: str  # their private chat, as a target
    word: str  # known to Bob: for titles, names and searches
    canary: str  # never to be seen by Bob
    notes: dict = field(default_factory=dict)

    @property
    def secret(self):
        return f"{self.word} {self.canary}"
