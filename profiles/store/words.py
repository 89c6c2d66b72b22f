"""The terms by which a text is found, and the search index's tokens.

The index deletes a message by working out its tokens again. So a change to `terms` or `token`
needs a migration that rebuilds the index, and letters are given as ranges, which unlike `\\w`
stay the same when Python learns a newer Unicode.
"""

import hashlib
import json
import operator
import re
import unicodedata

_SPACED = (
    "0-9a-z\u00df-\u00f6\u00f8-\u060b\u0620-\u06d3\u06d5-\u0963\u0966-\u0dff"
    "\u0f40-\u0fff\u10a0-\u135f\u13a0-\u177f\u1800-\u1fff"
)
# Thai, Lao, Burmese, Khmer, Japanese, Chinese and Korean, where spaces do not mark each word.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3041-\u30fa\u30fc-\u30ff"
    "\u3400-\u9fff\uac00-\ud7a3\U00020000-\U0003ffff"
)
_WORD = f"[{_SPACED}]+|[\u2600-\u27bf\U0001f300-\U0001faff]"  # an emoji is a word
_RUN = f"[{_UNSPACED}]+"
_ENDING = r"(?<=[a-z]{3})(?:ie[sd]|y?(?:ings?|ed|(?<!s)s)|es?|y)(?![a-z0-9])"
_COMMON = (
    "a about an and are as at be but by can did do does for from had has have he her his how i if "
    "in is it me my of on or our s she so t that the their they this to was we were what when "
    "where which who why will with would you your 的 了 是 我 你 在 吗 呢 什 么 有 和"
)


def fold(text: str) -> str:
    """Without differences of case, width or accent."""
    if text.isascii():
        return text.lower()
    bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare)


def terms(text: str) -> list[str]:
    """Words without their English endings; of unspaced text, each character and each pair."""
    words, runs = _split(text)
    for run in runs:
        words += [*_pairs(run), *run]
    return list(dict.fromkeys(words))


def required_terms(query: str) -> list[str]:
    """What a text has if it holds the whole query."""
    words, runs = _split(query)
    for run in runs:
        words += _pairs(run) or [run]
    return list(dict.fromkeys(words))


def content_terms(query: str) -> list[str]:
    """The terms that mean something even alone: not "the", nor Japanese endings in hiragana."""
    common = set(terms(_COMMON))
    found = (term for term in terms(query) if term not in common)
    return [term for term in found if not re.fullmatch("[\u3041-\u309f]+|[\u30a0-\u30ff]", term)]


def token(key: bytes, term: str) -> str:
    """Means nothing without the profile's key, and differs from every other profile's."""
    return hashlib.blake2s(key + term.encode(), digest_size=6).hexdigest()


def search_tokens(key: bytes, body: str) -> str:
    """For the triggers on `messages`: the tokens of what a person or the assistant said."""
    try:
        message = json.loads(body)
    except ValueError:
        return ""
    match message:
        case {"role": "assistant", "text": str(text)} | {
            "role": "user",
            "text": str(text),
            "at": float() | int(),
        }:
            return " ".join([token(key, term) for term in terms(text)])
    return ""


def _split(text: str) -> tuple[list[str], list[str]]:
    text = fold(text)
    words = " ".join(dict.fromkeys(re.findall(_WORD, text)))
    return re.sub(_ENDING, "", words).split(), [] if text.isascii() else re.findall(_RUN, text)


def _pairs(run: str) -> list[str]:
    return list(map(operator.add, run, run[1:]))
