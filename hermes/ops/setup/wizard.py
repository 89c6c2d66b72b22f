"""The set-up's questions: a model until one answers, and tokens until a platform accepts them."""

from dataclasses import dataclass
from importlib.resources import files

from hermes.ops.setup.changes import address_of, moving_to, passes, save
from hermes.ops.setup.prompts import agrees, ask, ask_secret
from profiles.base.errors import HermesError
from profiles.home import Home
from profiles.settings.edit import SettingsDraft
from profiles.settings.load import load_settings
from profiles.settings.models import ModelSettings
from profiles.settings.presets import LOCAL_MODEL, PRESETS


async def choose_model(home: Home) -> None:
    saved = load_settings(home).model
    if saved.name and agrees(f"Keep the model {saved.name}?", default=True):
        print("Checking it...")
        if await passes(SettingsDraft.of(home, {}), ["model"]):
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
            model = SettingsDraft.of(home, changes).check().model
            if model.provider != "local":
                enter = "keeps it" if key or model.api_key else "for none"
                key = ask_secret("API key", enter) or key
            name = ask("Model", name)
            changes |= {"model.name": name} if name != model.name else {}
            draft = SettingsDraft.of(home, changes | ({"model.api_key": key} if key else {}))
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


@dataclass(frozen=True)
class Guide:
    steps: str
    tokens: dict[str, str]  # each key of the platform's section, and what people know it as


def slack_manifest() -> str:
    return files("adapters.slack").joinpath("manifest.yaml").read_text(encoding="utf-8")


def _guides() -> dict[str, Guide]:
    return {
        "telegram": Guide(
            "Open https://t.me/BotFather, send /newbot, and choose a name. That gives a token.",
            {"bot_token": "Bot token"},
        ),
        "discord": Guide(
            "1. At https://discord.com/developers/applications, press New Application.\n"
            "2. Under Bot, turn on Message Content Intent, and save.\n"
            "3. On the same page, press Reset Token.",
            {"bot_token": "Bot token"},
        ),
        "slack": Guide(
            f"\n{slack_manifest()}\n"
            "1. At https://api.slack.com/apps, create an app from the manifest above.\n"
            "2. Under OAuth & Permissions, install it, which gives the bot token.\n"
            "3. Under Basic Information, generate an app-level token with connections:write.",
            {"bot_token": "Bot token, xoxb-...", "app_token": "App token, xapp-..."},
        ),
    }


async def choose_platforms(home: Home) -> None:
    on = load_settings(home).platforms_on
    for name, guide in _guides().items():
        print()
        if name in on:
            if agrees(f"Keep {name.capitalize()} as it is?", default=True) and (
                await passes(SettingsDraft.of(home, {}), [name]) or not _again()
            ):
                continue
        elif agrees(f"Set up {name.capitalize()}?", default=False):
            print(guide.steps)
        else:
            continue
        await _ask_for_tokens(home, name, guide, saved=name in on)


async def _ask_for_tokens(home: Home, name: str, guide: Guide, *, saved: bool) -> None:
    tokens: dict[str, str] = {}
    while True:
        for field, label in guide.tokens.items():
            key = f"{name}.{field}"
            known = saved or key in tokens
            if token := ask_secret(label, "keeps it" if known else f"skips {name.capitalize()}"):
                tokens[key] = token
            elif not known:
                return None
        try:
            if await passes(draft := SettingsDraft.of(home, tokens), [name]):
                return save(draft)
        except HermesError as error:
            print(error)
        if not _again():
            return None


def _again() -> bool:
    return agrees("Mend that, and try again?", default=True)
