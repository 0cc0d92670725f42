"""From what the user wrote to a system. Each kind imports what it needs only when asked for."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any, TypeAlias

from tonebench.errors import InputError
from tonebench.records import function_name, without_paths
from tonebench.systems import language
from tonebench.systems.function import Function, import_function
from tonebench.systems.saved import Saved, SavedFolder
from tonebench.systems.settings import ENDPOINT, FINETUNE, LOCAL, LORA, read_settings
from tonebench.systems.specification import SAVED, Specification, parse_specification
from tonebench.systems.system import System
from tonebench.wording import listing, suggestion

SystemSource: TypeAlias = str | os.PathLike[str] | Callable[..., Any]
Systems: TypeAlias = SystemSource | Iterable[SystemSource] | Mapping[str, SystemSource]


@dataclass(frozen=True)
class Kind:
    usage: str
    description: str
    build: Callable[[Specification], System]
    options: tuple[str, ...] = ()


def _acoustic(asked: Specification) -> System:
    from tonebench.systems.acoustic import AcousticFeatures
    from tonebench.systems.probe import Probe

    return Probe(asked.name, AcousticFeatures(), "pitch, energy and spectral statistics")


def _probe(asked: Specification) -> System:
    from tonebench.models.encoder import Encoder
    from tonebench.models.hardware import workers_hardware
    from tonebench.systems.probe import SPEEDS, Probe

    padded, speeds = "padded" in asked.options, SPEEDS * ("augment" in asked.options)
    trims = not padded and "whole" not in asked.options
    heard: dict[str, Any] = {"trims": trims, "first_layer": 0 if padded else None}
    encoder = Encoder(asked.model, padded, hardware=workers_hardware(), **heard)
    recipe = encoder.recipe
    layers = f"layer {first} and above" if (first := recipe.get("first_layer")) else "every layer"
    method = f"the mean and standard deviation of {layers} of {asked.title}, frozen"
    if recipe["family"] == "whisper":
        method += f" and run {'with' if padded else 'without'} its 30 s padding"
    method += " in 8-bit integers" * (recipe["precision"] == "int8")
    method += ", on clips trimmed of edge silence" * trims
    method += ", with training clips also played 10% slower and faster" * bool(speeds)
    return Probe(asked.name, encoder, method, speeds)


def _finetune(asked: Specification) -> System:
    settings = read_settings(asked, FINETUNE)

    from tonebench.systems.finetune import FineTune

    return FineTune(asked.name, asked.model, asked.title, settings)


def _classifier(asked: Specification) -> System:
    from tonebench.models.audio_classifier import AudioClassifier
    from tonebench.systems.classifier import Classifier

    model = AudioClassifier(asked.model, remote_code="remote-code" in asked.options)
    return Classifier(asked.name, model, asked.title, asked.legend, asked.exposure)


def _python(asked: Specification, function: Callable[..., Any] | None = None) -> System:
    function = import_function(asked.model) if function is None else function
    return Function(asked.name, function, asked.model, asked.legend, asked.exposure)


def _saved(asked: Specification) -> System:
    saved = SavedFolder(Path(asked.model).expanduser())
    if saved.kind == "lora":
        return language.saved_adapter(asked, saved)
    if unused := sorted(asked.options.keys() - {"exposure"}):
        raise InputError(f"{asked.title} is no LoRA adapter, so it has no option +{unused[0]}.")
    restore = import_module(f"tonebench.systems.{saved.kind}").restore
    return Saved(asked.name, saved, asked.exposure, restore)


_PROMPTED = ("prompt", "exposure")
KINDS = {
    "acoustic": Kind("acoustic", "pitch, energy and spectral statistics; no weights", _acoustic),
    "probe": Kind(
        "probe:MODEL",
        "a linear probe on a frozen Whisper, wav2vec 2.0, HuBERT or WavLM (hub id or folder); "
        "+augment trains on faster and slower copies too, +whole keeps edge silence, and +padded "
        "gives Whisper's stock features",
        _probe,
        ("augment", "whole", "padded"),
    ),
    "finetune": Kind(
        "finetune:MODEL",
        "one of those encoders, trained under a small head; its options are "
        + ", ".join(f"+{name}" for name in FINETUNE),
        _finetune,
        tuple(FINETUNE),
    ),
    "classifier": Kind(
        "classifier:MODEL",
        "a Hugging Face audio-classification checkpoint, as it is; +legend=angry,sad names "
        "numbered classes, and +remote-code lets it run code of its own",
        _classifier,
        ("legend", "remote-code", "exposure"),
    ),
    "llm": Kind(
        "llm:MODEL",
        "a speech LLM: Qwen2-Audio, Audio Flamingo 3, Qwen2.5-Omni or Voxtral; +likelihood scores "
        "each label, and +lora trains an adapter",
        language.speech_llm,
        (*_PROMPTED, *LOCAL, "likelihood", "lora", "projector", *LORA),
    ),
    "api": Kind(
        "api:MODEL@URL",
        "a speech LLM behind an OpenAI-compatible endpoint, with the key in OPENAI_API_KEY",
        language.api,
        (*_PROMPTED, *ENDPOINT, "key-env"),
    ),
    "cascade": Kind(
        "cascade:MODEL",
        "a text LLM, local or MODEL@URL, given a Whisper transcript and a measured description of "
        "the voice; +words leaves the description out",
        language.cascade,
        (*_PROMPTED, *ENDPOINT, "key-env", "likelihood", "asr", "words"),
    ),
    "python": Kind(
        "python:module.function",
        "your function from 16 kHz mono samples to a label, or to probabilities by label",
        _python,
        ("legend", "exposure"),
    ),
    SAVED: Kind(
        "FOLDER",
        "a system saved by `tonebench train`",
        _saved,
        (*_PROMPTED, *LOCAL, "likelihood", "base"),
    ),
}
_SWITCHES = (
    "anneal",
    "augment",
    "whole",
    "padded",
    "remote-code",
    "likelihood",
    "lora",
    "projector",
    "words",
)


def named_systems(systems: Systems) -> list[tuple[str, Any]]:
    """One, a list or a mapping, as (name, system). The name is empty if none was given."""
    if isinstance(systems, Mapping):
        return [(str(name), source) for name, source in systems.items()]
    if isinstance(systems, str) or not isinstance(systems, Iterable):
        return [("", systems)]
    return [("", source) for source in systems]


def open_systems(specifications: Systems) -> list[System]:
    """Check every specification, then find each model. No weights are loaded yet."""
    if not (named := named_systems(specifications)):
        raise InputError("Name at least one system, such as acoustic.")
    parsed = [(_parse(name, source), source) for name, source in named]
    names = [asked.name for asked, _ in parsed]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"Two systems are named {name!r}. Tell them apart with NAME=SYSTEM.")
    return [
        _python(asked, source) if callable(source) else KINDS[asked.kind].build(asked)
        for asked, source in parsed
    ]


def _parse(name: str, source: Any) -> Specification:
    if callable(source):
        return Specification("python", function_name(source), given_name=name)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"A system is text such as acoustic, or a function, not {source!r:.60}.")
    asked = parse_specification(text := os.fspath(source))
    kind, text = KINDS.get(asked.kind), without_paths(text) if "://" in text else text
    if kind is None or bool(asked.model) == (asked.kind == "acoustic"):
        usages = [known.usage for known in KINDS.values() if known is not KINDS[SAVED]]
        is_model = "/" in asked.kind and not asked.kind.startswith((".", "/", "~"))
        hint = f" Did you mean 'probe:{asked.kind}'?" if is_model else ""
        raise InputError(
            f"Unknown system {text!r}. The forms are {listing(usages, limit=20)}, and the folder "
            f"of a saved system.{hint or suggestion(asked.kind, usages)}"
        )
    for option, value in asked.options.items():
        if option not in kind.options:
            known = listing((f"+{name}" for name in kind.options), limit=20) or "none"
            raise InputError(
                f"{text!r} has the option +{option}.{suggestion(option, kind.options)} "
                f"The options of {kind.usage} are: {known}."
            )
        if bool(value) == (option in _SWITCHES):
            form = f"+{option}" + "=VALUE" * (not value)
            raise InputError(f"In {text!r}, write that option as {form}.")
    return replace(asked, given_name=name or asked.given_name)
