"""The first run, which asks for a model if none is set."""

from hermes.ops.setup.prompts import in_a_terminal
from profiles.base.errors import HermesError
from profiles.home import Home
from profiles.settings.load import load_settings
from profiles.settings.schema import Settings


async def ensure_model(home: Home) -> Settings:
    """The settings, with a model. Call it before any other task starts: its questions block."""
    settings = load_settings(home)
    if settings.model.name is not None:
        return settings
    remedy = (
        "No model is set. Set HERMES_BASE_URL, HERMES_API_KEY and HERMES_MODEL in the "
        f"environment or in {home.env_file}, or run `hermes setup`."
    )
    if not in_a_terminal():
        raise HermesError(remedy)
    from hermes.ops.setup.wizard import choose_model

    home.create()
    print("No model is set yet. Later, `hermes setup` puts the bot on a platform.")
    try:
        await choose_model(home)
    except (EOFError, KeyboardInterrupt):
        raise HermesError(f"\n{remedy}") from None
    return load_settings(home)
