"""The report of an import."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from profiles.base.errors import HermesError
from profiles.store.database import StoreError


class Damaged(HermesError):
    """A part that should be imported, and cannot be read."""


@dataclass
class ImportReport:
    """The lines on what was brought, skipped and failed. A repeated line is counted."""

    brought: Counter[str] = field(default_factory=Counter)
    skipped: Counter[str] = field(default_factory=Counter)
    failed: Counter[str] = field(default_factory=Counter)
    notes: Counter[str] = field(default_factory=Counter)
    earlier: int = 0

    def skip(self, what: str, why: str) -> None:
        self.skipped[_line(what, why)] += 1

    def fail(self, what: str, why: str) -> None:
        self.failed[_line(what, why)] += 1

    def note(self, text: str) -> None:
        self.notes[text] = 1

    @contextlib.contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """One bad part does not stop the others."""
        try:
            yield
        except StoreError:
            raise
        except Damaged as error:
            self.fail(what, str(error))
        except HermesError as error:
            self.skip(what, str(error))
        except OSError as error:
            self.fail(what, f"{error.filename or 'It'} cannot be used: {error.strerror}.")

    def text(self, dry_run: bool) -> str:
        sections = {
            "Would bring" if dry_run else "Brought": self.brought,
            "Left out": self.skipped,
            "Failed": self.failed,
            "Notes": self.notes,
        }
        blocks = [
            "\n  ".join([f"{title}:", *(f"{x} (×{n})" if n > 1 else x for x, n in lines.items())])
            for title, lines in sections.items()
            if lines
        ]
        if not self.brought:
            blocks.insert(0, "There is nothing new to bring.")
        if self.earlier:
            blocks.append(f"Brought by an earlier import, and not touched: {self.earlier}.")
        return "\n\n".join(blocks)


def _line(what: str, why: str) -> str:
    return f"{what}: {' '.join(why.split())}"
