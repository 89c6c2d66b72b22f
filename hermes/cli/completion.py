"""`hermes completion`."""

from typing import Literal

from hermes.cli import build_cli


def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print a script for tab completion.

    Parameters
    ----------
    shell
        Save the script in a file, and source that in this shell's start-up file.
    """
    app = build_cli()
    for name in list(app):
        try:
            app[name]
        except ImportError:  # a command that cannot run here is not offered
            del app[name]
    print(app.generate_completion(shell=shell))
    if shell == "zsh":  # whose script only defines the function
        print("compdef _cyclopts_hermes hermes")
