"""Names that tell runs apart, and their systems where two runs use the same name."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from tonebench.records import Record
from tonebench.report.varied import describe_varied, what_varied

_MAX_LABEL = 60  # characters
_NO_EFFECT_ON_SCORES = ("download", "listen", "aggregates_only", "save")
_SHOWN_IN_SCORES = ("corpus", "systems", "predictions", "replies")


@dataclass(frozen=True, eq=False)
class Run:
    """One of the runs that are compared."""

    record: Record
    name: str = ""  # the user's, until `name_runs` has given every run one
    folder: str = ""  # the last part of its path, if it was saved


def varied_between(runs: Sequence[Run]) -> list[dict[str, str]]:
    """Say for each run in which benchmark and parameters it differs from the others."""
    sets = []
    for run in runs:
        values = {"benchmark": run.record.benchmark, **run.record.parameters}
        # A holdout stores only one of `corpus` and `corpora`, and no scheme if it is the default.
        if corpora := values.pop("corpora", None):
            values["corpus"] = corpora
        values.setdefault("scheme", "own")
        sets.append(values)
    return what_varied(sets)


def name_runs(runs: Sequence[Run]) -> list[Run]:
    """Give each run a name of its own, and rename the systems that could be mistaken."""
    numbers = [f"run {number}" for number in range(1, len(runs) + 1)]
    candidates = _candidate_labels(runs, numbers)
    names = next(labels for labels in candidates if len(set(labels)) == len(runs))
    renamed = zip(runs, names, _new_system_names(runs, names), strict=True)
    return [Run(_rename(run.record, systems), name, run.folder) for run, name, systems in renamed]


def _candidate_labels(runs: Sequence[Run], last_resort: Sequence[str]) -> Iterator[list[str]]:
    """Yield ways to label the runs, the most telling first. A user's own name always stands."""
    varied = varied_between(runs)
    ways = [
        [_describe(values, (*_NO_EFFECT_ON_SCORES, *_SHOWN_IN_SCORES)) for values in varied],
        [_describe(values, _NO_EFFECT_ON_SCORES) for values in varied],
        [run.folder for run in runs],
    ]
    for way in ways:
        labels = [run.name or label for run, label in zip(runs, way, strict=True)]
        if all(0 < len(label) <= _MAX_LABEL for label in labels):
            yield labels
    yield [run.name or label for run, label in zip(runs, last_resort, strict=True)]
    yield list(last_resort)


def _describe(varied: dict[str, str], left_out: Collection[str]) -> str:
    return describe_varied({name: text for name, text in varied.items() if name not in left_out})


def _new_system_names(runs: Sequence[Run], run_names: Sequence[str]) -> list[dict[str, str]]:
    """Map each run's systems to names under which no two have a score on the same corpus."""
    holders: dict[str, dict[int, list[str]]] = {}  # by system and run, the corpora
    for index, run in enumerate(runs):
        for system, corpora in run.record.scores.groupby("system", sort=False)["corpus"]:
            holders.setdefault(str(system), {})[index] = list(corpora.unique())

    new_names: list[dict[str, str]] = [{} for _ in runs]
    taken = set(holders)
    for system, corpora_of in holders.items():
        corpora = list(corpora_of.values())
        if not _clash([system] * len(corpora), corpora):
            continue
        candidates = _candidate_labels(
            [runs[index] for index in corpora_of], [run_names[index] for index in corpora_of]
        )
        labels = next(labels for labels in candidates if not _clash(labels, corpora))
        names = [f"{system} ({label})" for label in labels]
        while taken.intersection(names):  # as when a comparison is compared again
            names = [f"{name}'" for name in names]
        taken.update(names)
        for index, name in zip(corpora_of, names, strict=True):
            new_names[index][system] = name
    return new_names


def _clash(names: Sequence[str], corpora: Sequence[Sequence[str]]) -> bool:
    pairs = [(name, corpus) for name, own in zip(names, corpora, strict=True) for corpus in own]
    return len(set(pairs)) < len(pairs)


def _rename(record: Record, names: dict[str, str]) -> Record:
    def new_name(system: str) -> str:
        return names.get(system, system)

    def in_table(table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(system=table["system"].map(new_name)) if "system" in table else table

    def in_versus(versus: dict[str, str]) -> dict[str, str]:
        return versus | {"system": new_name(versus["system"])} if "system" in versus else versus

    def in_provenance(part: dict[str, dict[str, object]]) -> dict[str, dict[str, object]]:
        systems = part.get("systems", {})
        return part | {"systems": {new_name(name): system for name, system in systems.items()}}

    provenance = in_provenance(record.provenance)
    if "corpora" in provenance:
        corpora = record.provenance["corpora"]
        provenance["corpora"] = {name: in_provenance(part) for name, part in corpora.items()}
    comparisons = in_table(record.comparisons)
    return replace(
        record,
        scores=in_table(record.scores),
        comparisons=comparisons.assign(versus=comparisons["versus"].map(in_versus)),
        predictions=in_table(record.predictions),
        measures=in_table(record.measures),
        tables={name: in_table(table) for name, table in record.tables.items()},
        provenance=provenance,
    )
