"""From a specification to a prompted system. Each imports what it needs only when asked for."""

from collections.abc import Mapping
from typing import Any

from tonebench.errors import InputError, require_extra
from tonebench.models.chat import Chat
from tonebench.systems.prompted import Cascade, Prompted
from tonebench.systems.prompts import prompt_key, read_prompts
from tonebench.systems.saved import SavedFolder
from tonebench.systems.settings import ENDPOINT, LOCAL, LORA, read_settings
from tonebench.systems.specification import Specification
from tonebench.systems.system import System
from tonebench.wording import listing

DEFAULT_TRANSCRIBER = "openai/whisper-base"


def _settings(asked: Specification, defaults: Mapping[str, Any], *switches: str) -> dict[str, Any]:
    allowed = {*defaults, *switches, "prompt", "exposure", "asr", "base"}
    if idle := sorted(asked.options.keys() - allowed - ({"key-env"} if asked.endpoint else set())):
        needs = (
            "+lora" if asked.kind == "llm" else "a local model" if asked.endpoint else "an endpoint"
        )
        raise InputError(f"In {asked.name}, +{idle[0]} applies only with {needs}.")
    [prompt] = read_prompts(prompt_key(asked.options.get("prompt", "direct")))
    switched = {name: name in asked.options for name in switches}
    return read_settings(asked, defaults) | switched | {"prompt": prompt.name}


def chat_settings(asked: Specification, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """For a model that is no recogniser, and so has only the options of reaching it."""
    allowed = [*defaults, *["key-env"] * bool(asked.endpoint)]
    if unknown := sorted(asked.options.keys() - set(allowed)):
        raise InputError(f"{asked.title} has no option +{unknown[0]}. It has: {listing(allowed)}.")
    return read_settings(asked, defaults)


def open_chat(asked: Specification, settings: Mapping[str, Any], hears: bool) -> Chat:
    if asked.endpoint:
        from tonebench.models.endpoint import Endpoint

        return Endpoint(*asked.endpoint, settings, asked.options.get("key-env", ""))
    from tonebench.models.language_model import LanguageModel, LocalChat

    return LocalChat(LanguageModel(asked.model, hears, spreads=True), settings["at-once"])


def api(asked: Specification) -> System:
    if not asked.endpoint:
        raise InputError("Write an endpoint as api:MODEL@URL, with a URL such as https://HOST/v1.")
    settings = _settings(asked, ENDPOINT)
    chat = open_chat(asked, settings, hears=True)
    return Prompted(
        asked.name, chat, f"{asked.title} through an endpoint", settings, asked.exposure
    )


def speech_llm(asked: Specification) -> System:
    if asked.endpoint:
        raise InputError(f"llm: runs a model here. For an endpoint, write api:{asked.title}@URL.")
    if "lora" in asked.options:
        settings = _settings(asked, LOCAL | LORA, "likelihood", "lora", "projector")
        require_extra("llm", "peft")

        from tonebench.models.language_model import LanguageModel
        from tonebench.systems.adapted import Adapting

        return Adapting(asked.name, LanguageModel(asked.model, hears=True), asked.title, settings)
    settings = _settings(asked, LOCAL, "likelihood")
    chat = open_chat(asked, settings, hears=True)
    return Prompted(asked.name, chat, f"the speech LLM {asked.title}", settings, asked.exposure)


def cascade(asked: Specification) -> System:
    local = (LOCAL, "words", "likelihood")
    settings = _settings(asked, ENDPOINT, "words") if asked.endpoint else _settings(asked, *local)
    chat, asr = (
        open_chat(asked, settings, hears=False),
        asked.options.get("asr", DEFAULT_TRANSCRIBER),
    )

    from tonebench.models.transcriber import Transcriber

    told = f"a transcript by {Specification('asr', asr).title}"
    told += " and a measured description of the voice" * (not settings["words"])
    method = f"the text model {asked.title}, given {told}"
    return Cascade(Transcriber(asr), asked.name, chat, method, settings, asked.exposure)


def saved_adapter(asked: Specification, saved: SavedFolder) -> System:
    settings = _settings(asked, LOCAL, "likelihood")
    require_extra("llm", "peft")

    from tonebench.systems.adapted import SavedAdapter

    return SavedAdapter(asked.name, saved, settings, asked.options.get("base", ""), asked.exposure)
