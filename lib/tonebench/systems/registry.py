"""The kinds of system that a user can name, and the one function that opens what was named."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Generic, TypeAlias

from tonebench.errors import InputError
from tonebench.models.checkpoint import require_checkpoint
from tonebench.records import function_name, without_paths
from tonebench.systems import (
    acoustic,
    cascade,
    classifier,
    egemaps,
    endpoint,
    finetune,
    llm,
    mfcc,
    probe,
    python,
    saved,
)
from tonebench.systems.estimator import Probe
from tonebench.systems.own import Trainable
from tonebench.systems.specification import (
    PYTHON,
    SAVED,
    Built,
    Kind,
    Specification,
    parse_specification,
)
from tonebench.systems.system import System
from tonebench.wording import listing, suggestion

SystemSource: TypeAlias = str | os.PathLike[str] | Callable[..., object] | Probe | Trainable
Systems: TypeAlias = SystemSource | Iterable[SystemSource] | Mapping[str, SystemSource]

KINDS: dict[str, Kind[System]] = {
    "acoustic": acoustic.KIND,
    "probe": probe.KIND,
    "finetune": finetune.KIND,
    "classifier": classifier.KIND,
    "llm": llm.KIND,
    "api": endpoint.KIND,
    "cascade": cascade.KIND,
    PYTHON: python.KIND,
    "mfcc": mfcc.KIND,
    "egemaps": egemaps.KIND,
}
KINDS[SAVED] = saved.folder_kind(KINDS.values())


@dataclass(frozen=True)
class KindTable(Generic[Built]):
    """The kinds that can fill one role, such as that of a recogniser, a judge or a voice.

    Attributes:
        noun: What messages call one of them.
        kinds: Each kind, under the name that is written before the colon.
        default_kind: The kind of a model that is written without one.
        suggested_kind: The kind to suggest, in an error, for a hub id that is written without one.
    """

    noun: str
    kinds: Mapping[str, Kind[Built]]
    default_kind: str | None = None
    suggested_kind: str | None = None


_RECOGNISERS = KindTable("system", KINDS, suggested_kind="probe")


def open_systems(specifications: Systems) -> list[System]:
    """Open the systems that are to be evaluated. No weights are loaded yet.

    Args:
        specifications: One system, a list of them, or a mapping from names to them. A system is
            text such as `probe:openai/whisper-tiny`, a saved system's folder, a `Probe`, an object
            with `fit` and `predict`, or a function from 16 kHz mono samples to a label or to
            probabilities by label.

    Returns:
        The systems, in the order given.

    Example:
        >>> open_systems(["acoustic", "baseline=acoustic"])
        [acoustic, baseline]
    """
    return [KINDS[spec.kind].build(spec) for spec in check_specifications(specifications)]


def check_specifications(sources: Systems) -> list[Specification]:
    """Refuse a system that is misspelt or whose model cannot be found, with no slow import."""
    specs = _parse_all(sources, _RECOGNISERS)
    if not specs:
        raise InputError("Name at least one system, such as acoustic.")
    for spec in specs:
        if KINDS[spec.kind].model == "checkpoint":
            require_checkpoint(spec.model)
    return specs


def open_all(sources: Systems, table: KindTable[Built]) -> list[Built]:
    """Check every source against a table of kinds, and only then build each."""
    return [table.kinds[spec.kind].build(spec) for spec in _parse_all(sources, table)]


def _parse_all(sources: Systems, table: KindTable[object]) -> list[Specification]:
    specs = [_parse(name, source, table) for name, source in _with_names(sources)]
    require_distinct_names([spec.name for spec in specs], table.noun)
    return specs


def require_distinct_names(names: list[str], noun: str) -> None:
    """Refuse a name that is used twice."""
    for name in names:
        if names.count(name) > 1:
            raise InputError(
                f"Two {noun}s are named {name!r}. Tell them apart with NAME={noun.upper()}."
            )


def _with_names(sources: Systems) -> list[tuple[str, object]]:
    """Pair each source with its key in a mapping, or else with an empty name."""
    if isinstance(sources, Mapping):
        return [(str(name), source) for name, source in sources.items()]
    if isinstance(sources, str) or hasattr(sources, "fit") or not isinstance(sources, Iterable):
        return [("", sources)]
    return [("", source) for source in sources]


def _parse(name: str, source: object, table: KindTable[object]) -> Specification:
    """Turn text or a function into a specification whose kind and options are known to be valid."""
    takes_functions = PYTHON in table.kinds
    if isinstance(source, Probe) and takes_functions:
        return Specification(PYTHON, "Probe", given_name=name or repr(source), source=source)
    if (callable(source) or hasattr(source, "fit")) and takes_functions:
        return Specification(PYTHON, function_name(source), given_name=name, source=source)
    if not isinstance(source, str | os.PathLike):
        example = next(iter(table.kinds.values())).usage
        forms = f"{example}, or a function" if takes_functions else example
        raise InputError(f"A {table.noun} is text such as {forms}, not {source!r:.60}.")

    text = os.fspath(source)
    spec = parse_specification(text, table.kinds)
    if table.default_kind and not spec.model:
        spec = replace(spec, kind=table.default_kind, model=spec.kind)

    quoted = without_paths(text) if "://" in text else text  # a URL may hold a key
    kind = _find_kind(spec, table, quoted)
    unnamed_options = [option.name for option in kind.options if not option.in_name]
    spec = replace(spec, given_name=name or spec.given_name, unnamed_options=unnamed_options)
    _check_options(spec, kind, quoted)
    return spec


def _find_kind(spec: Specification, table: KindTable[object], quoted: str) -> Kind[object]:
    """Return the kind that a specification names, or refuse it with the forms that there are."""
    kind = table.kinds.get(spec.kind)
    fitting = ("required", "checkpoint", "optional") if spec.model else ("none", "optional")
    if kind and kind.model in fitting:
        return kind

    usages = [known.usage for name, known in table.kinds.items() if name != SAVED]
    forms = listing(usages, limit=20)
    if SAVED in table.kinds:
        forms += ", and the folder of a saved system"
    is_hub_id = "/" in spec.kind and not spec.kind.startswith((".", "/", "~"))
    if is_hub_id and table.suggested_kind:
        hint = f" Did you mean '{table.suggested_kind}:{spec.kind}'?"
    else:
        hint = suggestion(spec.kind, usages)
    raise InputError(f"Unknown {table.noun} {quoted!r}. The forms are {forms}.{hint}")


def _check_options(spec: Specification, kind: Kind[object], quoted: str) -> None:
    """Refuse an option that the kind lacks, that has the wrong form, or whose value is faulty."""
    declared = {option.name: option for option in kind.options}
    for name, text in spec.options.items():
        if name not in declared:
            known = listing((f"+{option}" for option in declared), limit=20) or "none"
            raise InputError(
                f"{quoted!r} has the option +{name}.{suggestion(name, declared)} "
                f"The options of {kind.usage} are: {known}."
            )
        option = declared[name]
        if option.is_switch and text:
            raise InputError(f"In {quoted!r}, write that option as +{name}.")
        if not (option.is_switch or option.may_be_empty or text):
            raise InputError(f"In {quoted!r}, write that option as +{name}=VALUE.")
        spec.value(option)
