"""The options of a system that have defaults, such as `+epochs=3`."""

from collections.abc import Mapping
from typing import Any

from tonebench.errors import InputError
from tonebench.systems.specification import Specification

# The type, least and most of each.
_LIMITS: dict[str, tuple[type, float, float]] = {
    "epochs": (int, 1, 1000),
    "patience": (int, 1, 1000),
    "rate": (float, 1e-12, 1e12),
    "head-rate": (float, 1e-12, 1e12),
    "decay": (float, 0, 1),
    "batch": (int, 1, 4096),
    "accumulate": (int, 1, 4096),
    "freeze": (int, 0, 1000),
    "seconds": (float, 0.1, 30),
    "tokens": (int, 1, 100_000),
    "at-once": (int, 1, 256),
    "timeout": (float, 0.1, 3600),
    "retries": (int, 0, 20),
}
# DeepDialogue's. With no `freeze`, every weight is trained.
FINETUNE: dict[str, Any] = {"epochs": 10, "patience": 5, "rate": 1e-5, "decay": 1e-4, "batch": 32}
FINETUNE |= {"accumulate": 1, "freeze": None, "seconds": 8.0, "anneal": False, "head-rate": None}
LORA = {"epochs": 3, "patience": 2, "rate": 2e-4, "decay": 0.0, "batch": 8, "accumulate": 1}
LOCAL = {"tokens": None, "at-once": 16}  # with no `tokens`, each prompt has its own limit
ENDPOINT = {"tokens": None, "at-once": 4, "timeout": 120.0, "retries": 4}


def read_settings(asked: Specification, defaults: Mapping[str, Any]) -> dict[str, Any]:
    settings = dict(defaults)
    for name in settings.keys() & asked.options.keys():
        if isinstance(defaults[name], bool):
            settings[name] = True
            continue
        kind, least, most = _LIMITS[name]
        try:
            settings[name] = kind(asked.options[name])
            is_allowed = least <= settings[name] <= most
        except ValueError:
            is_allowed = False
        if not is_allowed:
            raise InputError(
                f"In {asked.name}, +{name} must be a {'whole ' * (kind is int)}number from "
                f"{least:g} to {most:g}, not {asked.options[name]!r}."
            )
    return settings
