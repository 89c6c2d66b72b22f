"""Other ways to say the same thing, reduced to the one that `phrases` reads."""

import re

_COUNTING = "one two three four five six seven eight nine ten eleven twelve"
_NUMBERS = {word: number for number, word in enumerate(_COUNTING.split(), 1)}
_NUMBERS |= {"fifteen": 15, "twenty": 20, "thirty": 30, "forty": 40, "fifty": 50, "ninety": 90}
_SYNONYMS = {
    r"^@?hourly$|^(?:every hour|hourly) on the hour$": "0 * * * *",
    r"^(?:every hour|hourly) at :(\d\d)$": r"\1 * * * *",
    r"^@(?:daily|midnight)$": "0 0 * * *",
    r"^@weekly$": "0 0 * * 0",
    r"^@monthly$": "0 0 1 * *",
    r"^@(?:yearly|annually)$": "0 0 1 1 *",
    r"^@every ": "every ",
    r"^after ": "in ",
    r"\ban hour and a half\b": "90m",
    r"\bhalf (?:an )?hour\b": "30m",
    r"\b(?:once|twice) (?:a day|daily)\b": "daily",
    r"\bonce a (week|month|year)\b": r"every \1",
    r"\b(?:yearly|annually)\b": "every year",
    r"\bnightly\b": "every night",
    r"\b(?:business|working) day": "weekday",
    r"\btmrw\b": "tomorrow",
    r"\b(?:the )?day after tomorrow\b": "in 2 days",
}


def plain(text: str) -> str:
    words = " ".join(text.lower().split()).strip("`\"'“”.")
    for pattern, usual in _SYNONYMS.items():
        words = re.sub(pattern, usual, words)
    # Only where a number begins, and never as a part of one such as forty-five.
    number = rf"(?:(?<=^in )|(?<=^every )|(?<=\bat )|^)({'|'.join(_NUMBERS)})\b(?!-)"
    return re.sub(number, lambda found: str(_NUMBERS[found[1]]), words)
