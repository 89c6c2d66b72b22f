"""Asking for a model until one answers."""

from hermes.onboarding.changes import address_of, moving_to, passes, save
from hermes.onboarding.prompts import agrees, ask, ask_secret
from profiles.errors import HermesError
from profiles.home import Home
from profiles.settings.edit import Draft
from profiles.settings.load import load_settings
from profiles.settings.models import ModelSettings
from profiles.settings.presets import LOCAL_MODEL, PRESETS


async def choose_model(home: Home) -> None:
    saved = load_settings(home).model
    if saved.name and agrees(f"Keep the model {saved.name}?", default=True):
        print("Checking it...")
        if await passes(Draft.of(home, {}), ["model"]):
            return None
    print(f"Providers: {', '.join(PRESETS)}.")
    print("Any OpenAI-compatible endpoint will do too, such as http://localhost:8000/v1.")
    address, name, key = address_of(saved), saved.name, ""
    while True:
        earlier, address = address, ask("Provider or endpoint", address)
        if address != earlier:  # one provider's key is not sent to another
            name, key = LOCAL_MODEL if address.lower() == "local" else None, ""
        try:
            changes = _address_keys(home, saved, address)
            model = Draft.of(home, changes).check().model
            if model.provider != "local":
                enter = "keeps it" if key or model.api_key else "for none"
                key = ask_secret("API key", enter) or key
            name = ask("Model", name)
            changes |= {"model.name": name} if name != model.name else {}
            draft = Draft.of(home, changes | ({"model.api_key": key} if key else {}))
            print("Checking it...")
            if await passes(draft, ["model"]):
                return save(draft)
        except HermesError as error:
            print(error)
        print("Try again, or press Ctrl-C to stop.\n")


def _address_keys(home: Home, saved: ModelSettings, address: str) -> dict[str, str]:
    if address == address_of(saved):
        return {}
    is_url = address.lower() not in PRESETS and any(mark in address for mark in ":/.")
    return moving_to(home, saved, {"base_url" if is_url else "provider": address})
