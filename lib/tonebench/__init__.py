"""tonebench: how good is a speech-emotion system, really?"""

from importlib import import_module
from typing import TYPE_CHECKING

from tonebench.about import VERSION as __version__
from tonebench.errors import InputError

if TYPE_CHECKING:
    from tonebench import plot
    from tonebench.api import (
        Probe,
        Result,
        audit,
        available,
        compare,
        evaluate,
        features,
        folds,
        learning_curve,
        load,
        notebook_parameters,
        predict,
        publish,
        reopen,
        run,
        score,
        show,
        speakers_needed,
        train,
        use_scheduler,
    )

__all__ = [
    "InputError",
    "Probe",
    "Result",
    "__version__",
    "audit",
    "available",
    "compare",
    "evaluate",
    "features",
    "folds",
    "learning_curve",
    "load",
    "notebook_parameters",
    "plot",
    "predict",
    "publish",
    "reopen",
    "run",
    "score",
    "show",
    "speakers_needed",
    "train",
    "use_scheduler",
]


def __getattr__(name: str) -> object:
    # Loaded on first use, so that `tonebench --help` does not wait for pandas.
    if name == "plot":
        return import_module("tonebench.plot")
    if name in __all__:
        from tonebench import api

        return getattr(api, name)
    raise AttributeError(f"module 'tonebench' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
