"""`hermes completion`."""

from typing import Literal

from hermes.cli import build_app


def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print a script for tab completion. Save it again after an upgrade.

    bash: hermes completion bash > ~/.local/share/bash-completion/completions/hermes

    zsh: hermes completion zsh > ~/.hermes.zsh, and source that in ~/.zshrc, after compinit

    fish: hermes completion fish > ~/.config/fish/completions/hermes.fish
    """
    print(build_app().generate_completion(shell=shell))
