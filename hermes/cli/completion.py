"""`hermes completion`."""

from typing import Literal

from hermes.cli import build_app


def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print a script for tab completion.

    Parameters
    ----------
    shell
        Save the script in a file, and source that in this shell's start-up file.
    """
    print(build_app().generate_completion(shell=shell))
