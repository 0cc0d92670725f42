"""What a step or a whole run found, and its stored form: `results.json`."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, Literal, Protocol, TypeAlias, get_args, runtime_checkable

import numpy as np
import pandas as pd

from tonebench.errors import InputError
from tonebench.tables import name_key
from tonebench.wording import first_line, listing, suggestion

FORMAT = 1
RESULTS = "results.json"
PREDICTIONS = "predictions.csv"
MEASURES = "measures.csv"

KEY = ("system", "corpus", "trained_on", "condition", "slice", "class", "metric")
SCORE_COLUMNS = (*KEY, "value", "low", "high", "n", "groups", "grouped_by", "exposure")
COMPARISON_COLUMNS = (*KEY, "versus", "difference", "low", "high", "p", "significant")
EXPOSURES = ("in-distribution", "cross-corpus", "zero-shot", "undeclared")

Severity = Literal["error", "warning", "info"]
ScoreRow: TypeAlias = dict[str, object]  # a row, or part of one, of scores or of comparisons
Json: TypeAlias = dict[str, Any]  # an object of results.json, as docs/results.md describes it


@dataclass(frozen=True)
class Finding:
    """Something that a reader should know before believing the scores."""

    kind: str
    severity: Severity
    corpus: str
    message: str
    clips: tuple[str, ...] = ()


def by_severity(findings: Iterable[Finding]) -> list[Finding]:
    """Sort findings: errors first, then warnings, then the rest."""
    return sorted(findings, key=lambda finding: get_args(Severity).index(finding.severity))


def finding_table(findings: Iterable[Finding]) -> pd.DataFrame:
    rows = [vars(finding) | {"clips": list(finding.clips)} for finding in findings]
    return pd.DataFrame(rows, columns=[column.name for column in fields(Finding)])


def score_table(rows: Iterable[Mapping[str, object]] = ()) -> pd.DataFrame:
    table = pd.DataFrame(list(rows), columns=list(SCORE_COLUMNS))
    return table.astype({"value": float, "low": float, "high": float, "n": int, "groups": int})


def comparison_table(rows: Iterable[Mapping[str, object]] = ()) -> pd.DataFrame:
    table = pd.DataFrame(list(rows), columns=list(COMPARISON_COLUMNS))
    numbers = dict.fromkeys(("difference", "low", "high", "p"), float)
    return table.astype({**numbers, "significant": bool})


def stack_predictions(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate tables of predictions, with the probabilities as the last columns."""
    rows = pd.concat(tables, ignore_index=True)
    probabilities = sorted(rows.filter(regex="^p_").columns)
    return rows[[*rows.columns.drop(probabilities), *probabilities]]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Record:
    """What one step of a benchmark found. Records add up, to that of the whole run.

    Attributes:
        scores: A row for each score, with its interval.
        comparisons: A row for each tested difference between two scores.
        findings: What a reader should know before believing them.
        tables: The aggregates behind the report's figures, by name.
        provenance: Which data, systems and software gave these results.
        predictions: A row for each system and clip.
        measures: A row for each system, reply and metric, where replies are graded.
        audio: MP3 excerpts for the page, by system and id. They are never stored in a table.
        clips: Each tested corpus's own table, by its name. It has paths, so it is never stored.
        benchmark: The benchmark's name. This and the next two are set only for a whole run.
        parameters: What its notebook was given.
        metrics: The unit and direction of each metric among the scores.
    """

    scores: pd.DataFrame = field(default_factory=score_table)
    comparisons: pd.DataFrame = field(default_factory=comparison_table)
    findings: list[Finding] = field(default_factory=list)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    provenance: Json = field(default_factory=dict)
    predictions: pd.DataFrame = field(default_factory=pd.DataFrame)
    measures: pd.DataFrame = field(default_factory=pd.DataFrame)
    audio: dict[tuple[str, str], bytes] = field(default_factory=dict)
    clips: dict[str, pd.DataFrame] = field(default_factory=dict)
    benchmark: str = ""
    parameters: Json = field(default_factory=dict)
    metrics: Json = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<{len(self.scores):,} scores and {len(self.comparisons):,} comparisons>"

    def __add__(self, other: "Record") -> "Record":
        return combine([self, other])

    @property
    def aggregates_only(self) -> bool:
        return bool(self.parameters.get("aggregates_only"))

    @property
    def corpora(self) -> dict[str, Json]:
        """The provenance of each corpus that the run used, by its name."""
        provenance = self.provenance
        described = [provenance.get("corpus")]
        described += [entry["corpus"] for entry in provenance.get("corpora", {}).values()]
        across = [provenance.get("domain"), provenance.get("transfer")]
        for aligned in filter(None, [*across, *provenance.get("targets", [])]):
            described += aligned["corpora"]
        corpora: dict[str, Json] = {}
        for corpus in filter(None, described):
            corpora.setdefault(corpus["name"], corpus)
        return corpora

    @property
    def targets(self) -> list[str]:
        """The ratings that the run is about. A run on classes has none."""
        names = [name for corpus in self.corpora.values() for name in corpus.get("targets", [])]
        return list(dict.fromkeys(names))

    def table(self, *metrics: str, intervals: bool = False) -> pd.DataFrame:
        """Show some metrics side by side, rounded to two decimals.

        Args:
            metrics: Their names, as in the `metric` column of the scores.
            intervals: Whether to give each metric the three columns `value`, `low` and `high`.

        Returns:
            A row for each system, and for each corpus, condition, slice or class if they vary.

        Example:
            >>> row = {"system": "mine", "metric": "uar", "value": 0.7, "low": 0.6, "high": 0.8}
            >>> record = Record(scores=score_table([row | {"n": 40, "groups": 4}]))
            >>> record.table("uar", intervals=True).loc["mine", "uar"].to_dict()
            {'value': 0.7, 'low': 0.6, 'high': 0.8}
        """
        return pivot_scores(self.scores, metrics, intervals)

    def to_json(self) -> str:
        """Write everything but the per-item rows, as results.json."""
        document = {
            "format": FORMAT,
            "benchmark": self.benchmark,
            "parameters": self.parameters,
            "provenance": self.provenance,
            "findings": [vars(finding) for finding in self.findings],
            "scores": self.scores,
            "comparisons": self.comparisons,
            "metrics": self.metrics,
            "tables": self.tables,
        }
        return json.dumps(_json_types(document), indent=1, allow_nan=False) + "\n"

    @classmethod
    def from_document(cls, document: Json) -> "Record":
        """Rebuild a record from the content of results.json."""
        if document["format"] != FORMAT:
            raise InputError(
                f"These results have format {document['format']}, and this tonebench reads "
                f"format {FORMAT}. Upgrade tonebench."
            )
        findings = [row | {"clips": tuple(row["clips"])} for row in document["findings"]]
        return cls(
            scores=score_table(document["scores"]),
            comparisons=comparison_table(document["comparisons"]),
            findings=[Finding(**row) for row in findings],
            tables={name: pd.DataFrame(rows) for name, rows in document["tables"].items()},
            provenance=document["provenance"],
            benchmark=document["benchmark"],
            parameters=document["parameters"],
            metrics=document.get("metrics", {}),
        )


@runtime_checkable
class HoldsRecord(Protocol):
    """A `tonebench.Result`, as the layers below it know one."""

    _record: Record


def pivot_scores(scores: pd.DataFrame, metrics: Iterable[str], intervals: bool) -> pd.DataFrame:
    """Arrange scores with a column for each metric, under the parts of the key that vary."""
    rows = scores[scores["metric"].isin(metrics)]
    rows = rows.astype({"trained_on": "str", "class": "str"})
    rows = rows.fillna({"trained_on": "", "class": ""})
    varying = [name for name in KEY[1:-1] if rows[name].nunique() > 1]
    index = ["system", *varying]
    values = rows.pivot_table("value", index, "metric", sort=False)
    if not intervals or values.empty:
        return values.round(2)
    ends = ["value", "low", "high"]
    table = rows.pivot_table(ends, index, "metric", sort=False).swaplevel(axis="columns")
    columns = pd.MultiIndex.from_product([values.columns, ends])
    return table.reindex(index=values.index, columns=columns).round(2)


def combine(records: Iterable[Record]) -> Record:
    """Add up steps' records. Rows are stacked, and a later entry of provenance replaces another."""
    scores = []
    comparisons = []
    findings = []
    tables: dict[str, list[pd.DataFrame]] = {}
    provenance: Json = {}
    predictions = []
    measures = []
    audio: dict[tuple[str, str], bytes] = {}
    clips: dict[str, list[pd.DataFrame]] = {}
    for record in records:
        scores += record.scores.to_dict("records")
        comparisons += record.comparisons.to_dict("records")
        findings += record.findings
        provenance |= record.provenance
        audio |= record.audio
        for name, table in record.tables.items():
            tables.setdefault(name, []).append(table)
        for name, table in record.clips.items():
            clips.setdefault(name, []).append(table)
        if len(record.predictions):
            predictions.append(record.predictions)
        if len(record.measures):
            measures.append(record.measures)
    return Record(
        scores=score_table(scores),
        comparisons=comparison_table(comparisons),
        findings=list(dict.fromkeys(findings)),
        tables={name: pd.concat(parts, ignore_index=True) for name, parts in tables.items()},
        provenance=provenance,
        predictions=stack_predictions(predictions) if predictions else pd.DataFrame(),
        measures=pd.concat(measures, ignore_index=True) if measures else pd.DataFrame(),
        audio=audio,
        clips=dict(_unite_clips(clips)),
    )


def _unite_clips(parts: Mapping[str, list[pd.DataFrame]]) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield one table for each corpus. A name that stands for different files gets none."""
    for name, tables in parts.items():
        clips = tables[0]
        if any(table is not clips for table in tables):
            clips = pd.concat(tables, ignore_index=True)
            clips = clips[~clips.filter(["id", "path", "start", "end"]).duplicated()]
        if clips["id"].is_unique:
            yield name, clips


def _json_types(value: object) -> object:
    """Convert a value to JSON's own types, with null where a number is undefined."""
    if isinstance(value, str):
        return value
    if isinstance(value, pd.DataFrame):
        return _json_types(value.to_dict("records"))
    if isinstance(value, Mapping):
        return {name: _json_types(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_json_types(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    if value is pd.NA or (isinstance(value, float) and not math.isfinite(value)):
        return None
    return value


def stored_run(folder: Path) -> Json | None:
    """Return the content of a folder's results.json, or None if tonebench did not write one."""
    try:
        results = json.loads((folder / RESULTS).read_bytes())
    except (OSError, ValueError, RecursionError):
        return None
    required = {"format", "benchmark", "findings", "scores"}
    return results if isinstance(results, dict) and required <= results.keys() else None


def read_record(folder: Path) -> Record:
    """Read a saved run, without its per-item rows."""
    results = stored_run(folder)
    if results is None:
        raise InputError(f"{folder} is not a tonebench run: it has no readable {RESULTS} of one.")
    with reading_run(folder):
        return Record.from_document(results)


@contextmanager
def reading_run(folder: Path) -> Iterator[None]:
    """Turn any fault in a saved run into an error that names its folder."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{folder}: {error}") from error
    except (LookupError, TypeError, ValueError, AttributeError, OSError) as error:
        cause = f"{type(error).__name__}: {first_line(error)}"
        raise InputError(f"{folder} holds a damaged run ({cause}).") from error


def read_exposure(text: str, source: str) -> str:
    """Return the one of EXPOSURES that a user's text means."""
    for exposure in EXPOSURES:
        if name_key(text) == name_key(exposure):
            return exposure
    raise InputError(
        f"{source}: the exposure {text!r} is none of {listing(EXPOSURES)}."
        + suggestion(text, EXPOSURES)
    )


def function_name(function: object) -> str:
    """Name a function or a class as `module.name`. Any other object goes by its class."""
    named = (
        function
        if hasattr(function, "__qualname__") and hasattr(function, "__name__")
        else type(function)
    )
    return f"{named.__module__ or '__main__'}.{named.__name__}".removeprefix("__main__.")


def without_paths(text: str) -> str:
    """Remove URLs and the parent folders of absolute paths, so that the text can be published.

    >>> without_paths("small=probe:/models/whisper")
    'small=probe:whisper'
    >>> without_paths("cascade:a/b@http://localhost/v1+asr=/models/whisper+words")
    'cascade:a/b+asr=whisper+words'
    """
    # Each option of a system, and each step of a condition, may hold a path of its own.
    options = re.split(r"(?=\+[a-z-]+(?:[=:+]|$))", text)
    return "".join(map(_without_path, options))


def _without_path(text: str) -> str:
    text = re.sub(r"@\w+://.*", "", text)
    if windows := re.fullmatch(r"(|.*?[=:])([A-Za-z]:[\\/].*|\\\\.*)", text):
        return windows[1] + PureWindowsPath(windows[2]).name
    if posix := re.fullmatch(r"(|.*?[=:])(~?/.*)", text):
        return posix[1] + PurePosixPath(posix[2]).name
    return text
