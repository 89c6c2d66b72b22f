"""The splitter of blocks into messages. It cuts before drawing, so it cannot break the markup."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, groupby
from unicodedata import category

from adapters.base import Part
from adapters.markup.blocks import Block, text_of

Draw = Callable[[Sequence[Block]], Part | None]
Fits = Callable[[Sequence[Block]], bool]

_JOINER = "\u200d"


def split(blocks: Sequence[Block], draw: Draw, limit: int) -> list[Part]:
    """`draw` gives None for what is too much for one message, as `limit` characters always are."""

    def attempt(run: Sequence[Block]) -> Part | None:
        return draw(run) if sum(len(block.text) for block in run) <= limit else None

    if blocks and (whole := attempt(blocks)):
        return [whole]
    parts = []
    for run in _runs(list(blocks), lambda run: attempt(run) is not None):
        if any(block.text.strip() for block in run):
            part = draw(run)
            assert part, "one character of any block fits in a message"
            parts.append(part)
    return parts


def _runs(blocks: list[Block], fits: Fits) -> Iterator[list[Block]]:
    count = length = 1  # one message tends to hold about as much as the one before
    while blocks:
        count = _most(len(blocks), lambda count: fits(blocks[:count]), guess=max(count, 1))
        run = blocks[:count]
        del blocks[:count]
        # A block that has to be cut anyway may as well begin in this message.
        must_cut = blocks and not (run and fits(blocks[:1]))
        if must_cut and (pieces := _cut(run, blocks[0], fits, guess=length)):
            run.append(pieces[0])
            length = len(pieces[0].text)
            blocks[:1] = [pieces[1]] if pieces[1].text else []
        elif blocks and len(run) > 1 and run[-1].kind == "heading":
            blocks.insert(0, run.pop())
        yield run


def _most(limit: int, fits: Callable[[int], bool], guess: int) -> int:
    """The largest count that fits, to within a hundredth.

    Each try draws a whole message, so the search widens from a guess before it bisects.
    """
    low, high = 0, limit + 1
    count, step = guess, 1 + guess // 100
    while high - low > 1 + low // 100 or low < limit < high:
        count = min(count, limit)
        if not low < count < high:
            count = (low + high) // 2
        if fits(count):
            low, count = count, count + step
        else:
            high, count = count, count - step
        step *= 4
    return low


def _cut(run: list[Block], block: Block, fits: Fits, guess: int) -> tuple[Block, Block] | None:
    """The piece of a block that can follow `run`, and the rest. None if it had better wait."""
    room = _most(len(block.text), lambda end: fits([*run, block.before(end)]), guess)
    for end, start in _breaks(block, room, at_any_cost=not run):
        # Checked again, since a shorter text can need more escaping.
        if fits([*run, head := block.before(end)]):
            return head, block.after(start)
    return None if run else (block.before(1), block.after(1))


def _breaks(block: Block, room: int, *, at_any_cost: bool) -> Iterator[tuple[int, int]]:
    """Where a piece could end and the next one start, best first."""
    text = block.text
    links = _links(block)

    def link_around(position: int) -> range | None:
        return next((link for link in links if position in link[1:]), None)

    by_lines = block.kind in ("code", "table")
    for gap in ("\n\n", "\n", " "):
        if gap == " " and by_lines and not at_any_cost:
            return
        earliest = 1 if gap == "\n" and by_lines else max(1, room // 2)
        end = text.rfind(gap, earliest, room + len(gap))
        while end > 0 and (link := link_around(end)):
            end = text.rfind(gap, earliest, link.start)
        if end > 0:
            # Within a line of code, even a space may matter.
            yield end, end if gap == " " and by_lines else end + len(gap)
    if not at_any_cost:
        return
    if (link := link_around(room)) and link.start:
        yield link.start, link.start
    yield from ((end, end) for end in range(room, room // 2, -1) if not _in_grapheme(text, end))
    yield from ((end, end) for end in range(room, 0, -1))


def _links(block: Block) -> list[range]:
    runs = [(url, len(text_of(run))) for url, run in groupby(block.spans, lambda span: span.url)]
    ends = accumulate(length for _, length in runs)
    return [range(end - length, end) for (url, length), end in zip(runs, ends, strict=True) if url]


def _in_grapheme(text: str, position: int) -> bool:
    if position >= len(text):
        return False
    character = text[position]
    if _is_flag_half(character):
        start = position
        while start and _is_flag_half(text[start - 1]):
            start -= 1
        return (position - start) % 2 == 1
    return (
        _JOINER in (character, text[position - 1])
        or category(character).startswith("M")
        or "\U0001f3fb" <= character <= "\U0001f3ff"  # skin tones
        or "\U000e0020" <= character <= "\U000e007f"  # the tags of regional flags
        or "\u1160" <= character <= "\u11ff"  # the later letters of a Hangul syllable
    )


def _is_flag_half(character: str) -> bool:
    return "\U0001f1e6" <= character <= "\U0001f1ff"
