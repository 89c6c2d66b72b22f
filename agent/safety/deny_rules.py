"""The operator's deny rules. A rule names a program or a tool, and words among its arguments."""

import re
from fnmatch import fnmatchcase

from agent.safety.shell.script import UNKNOWN, ShellCommand


def matches(rule: str, command: ShellCommand) -> bool:
    if fnmatchcase(command.text, rule):
        return True
    return _names(rule, command) and all(_is_given(word, command) for word in rule.split()[1:])


def may_match(rule: str, command: ShellCommand) -> bool:
    """Whether that depends on a word that is known only when the command runs."""
    return _names(rule, command) and UNKNOWN in command.text


def _names(rule: str, command: ShellCommand) -> bool:
    return fnmatchcase(command.program.lower(), rule.split()[0].rpartition("/")[2].lower())


def _is_given(word: str, command: ShellCommand) -> bool:
    if re.fullmatch(r"-[A-Za-z]+", word):
        return all(command.has(f"-{letter}") for letter in word[1:])
    return command.has(word) or any(fnmatchcase(given, word) for given in command.arguments)
