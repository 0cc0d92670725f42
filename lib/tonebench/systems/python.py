"""The kind `python`: a user's function, `Probe` or trainable object, passed or named in text."""

from dataclasses import replace

from tonebench.errors import InputError
from tonebench.systems.estimator import Probe, open_probe
from tonebench.systems.function import FunctionRecogniser, import_object
from tonebench.systems.own import OwnSystem, is_trainable
from tonebench.systems.pretrained import LEGEND_OPTION
from tonebench.systems.specification import EXPOSURE, Kind, Specification
from tonebench.systems.system import System
from tonebench.wording import listing


def _build(spec: Specification) -> System:
    source = import_object(spec.model) if spec.source is None else spec.source
    if isinstance(source, Probe):
        system = open_probe(spec.name, source)
    elif is_trainable(source):
        system = OwnSystem(spec.name, source)
    elif callable(source) and not (isinstance(source, type) and hasattr(source, "fit")):
        return FunctionRecogniser(replace(spec, source=source))
    elif hasattr(source, "fit"):
        raise InputError(
            f"{spec.name} needs fit(train) and predict(test), which each take one corpus. For a "
            "scikit-learn classifier, name its features too: tonebench.Probe('mfcc', classifier)."
        )
    else:
        raise InputError(f"{spec.name} is no function or Probe, and has no fit and predict.")
    if spec.options:
        options = listing(f"+{option}" for option in spec.options)
        raise InputError(f"{spec.name} is trained in each fold, so {options} does not apply.")
    return system


KIND = Kind(
    usage="python:module.function",
    description=(
        "your function from 16 kHz mono samples to a label, or to probabilities by label; or your "
        "Probe, or your object or class with fit and predict"
    ),
    build=_build,
    options=(LEGEND_OPTION, EXPOSURE),
)
