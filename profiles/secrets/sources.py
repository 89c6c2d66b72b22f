"""The places that a secret can be kept."""

import contextlib
import os
import shlex
import signal
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from profiles.base.errors import HermesError
from profiles.base.files import read_text


@dataclass(frozen=True, slots=True, repr=False)
class FoundValue:
    """A value, with the place where it was found."""

    value: str
    place: str  # where a person would go to change it


class SecretSource(Protocol):
    """A place in which secrets are looked up by name."""

    def get(self, name: str) -> FoundValue | None:
        """What is kept under `name`, if anything. A source that is broken raises HermesError."""


@dataclass(frozen=True, repr=False)
class Environment:
    """The process's environment variables."""

    variables: Mapping[str, str]

    def get(self, name: str) -> FoundValue | None:
        return _found(self.variables.get(name), "the environment")


@dataclass(frozen=True)
class Files:
    """One secret a file, named by its path."""

    folder: Path  # where relative paths start

    def get(self, name: str) -> FoundValue | None:
        path = self.folder / os.path.expanduser(name)  # noqa: PTH111 (Path's raises on ~nobody)
        return _found(read_text(path), str(path))


class Credentials:
    """A folder of files named after variables, as Docker and systemd provide."""

    def __init__(self, folder: Path) -> None:
        self._files = Files(folder)
        try:
            self._names = {file.name.upper(): file.name for file in folder.iterdir()}
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            self._names = {}  # on many hosts /run/secrets is there, but is another program's

    def get(self, name: str) -> FoundValue | None:
        return self._files.get(self._names[name]) if name in self._names else None


class Keyring:
    """The system's keyring. A name is `service/user`."""

    def get(self, name: str) -> FoundValue | None:
        service, _, user = name.rpartition("/")
        if not (service and user):
            raise HermesError("write ${keyring:service/user}")
        try:
            import keyring
            from keyring.errors import KeyringError
        except ImportError:
            raise HermesError("the keyring needs hermes-gateway[keyring]; install it") from None
        try:
            return _found(keyring.get_password(service, user), "the keyring")
        except KeyringError as error:
            raise HermesError(
                f"the keyring cannot be used ({type(error).__name__}); "
                "unlock it, or keep the secret in a file"
            ) from None


@dataclass(frozen=True)
class CommandSource:
    """What a password manager prints. A name is a command line, and no shell reads it."""

    seconds: float = 30  # time enough to unlock a vault

    def get(self, name: str) -> FoundValue | None:
        try:
            words = [os.path.expanduser(word) for word in shlex.split(name)]  # noqa: PTH111
        except ValueError:
            raise HermesError("the command has an unclosed quote") from None
        if not words or {"|", "||", "&&", ";", ">", "<"} & set(words):
            raise HermesError("write one command; no shell reads it, so put a pipeline in a script")
        # `pass` keeps notes under the password.
        return _found(self._run(words).strip().partition("\n")[0], f"the output of {words[0]}")

    def _run(self, words: list[str]) -> str:
        try:
            process = subprocess.Popen(
                words,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,  # it may quote the secret
                start_new_session=True,
            )
        except OSError as error:
            raise HermesError(f"cannot run {words[0]}: {error.strerror}") from None
        with process:
            try:
                output, _ = process.communicate(timeout=self.seconds)
            except subprocess.TimeoutExpired:
                raise HermesError(
                    f"{words[0]} gave no answer in {self.seconds:g} seconds; unlock it first"
                ) from None
            finally:
                if process.returncode is None:
                    with contextlib.suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
        if process.returncode:
            raise HermesError(
                f"{words[0]} failed with status {process.returncode}; run it yourself to see why"
            )
        return output.decode(errors="replace")


def _found(value: str | None, place: str) -> FoundValue | None:
    return FoundValue(value.strip(), place) if value and value.strip() else None
