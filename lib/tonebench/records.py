"""What a run found, and its stored form: `results.json`."""

import json
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, Literal

import numpy as np
import pandas as pd

from tonebench.errors import InputError
from tonebench.keys import METRICS
from tonebench.tables import name_key
from tonebench.wording import first_line, listing, suggestion

FORMAT = 1
RESULTS, PREDICTIONS, MEASURES = "results.json", "predictions.csv", "measures.csv"

KEY = ("system", "corpus", "trained_on", "condition", "slice", "class", "metric")
SCORE_COLUMNS = (*KEY, "value", "low", "high", "n", "groups", "grouped_by", "exposure")
COMPARISON_COLUMNS = (*KEY, "versus", "difference", "low", "high", "p", "significant")

EXPOSURES = ("in-distribution", "cross-corpus", "zero-shot", "undeclared")

Severity = Literal["error", "warning", "info"]
_SEVERITIES = ("error", "warning", "info")


@dataclass(frozen=True)
class Finding:
    """Something that a reader should know before believing the scores."""

    kind: str
    severity: Severity
    corpus: str
    message: str
    clips: tuple[str, ...] = ()


@dataclass(frozen=True)
class Mistake:
    """A misjudged clip to listen to. It goes into the page and into no table."""

    system: str
    id: str
    label: str
    prediction: str
    confidence: float
    mp3: bytes = field(repr=False)


def score_table(rows: Iterable[Mapping[str, Any]] = ()) -> pd.DataFrame:
    frame = pd.DataFrame(list(rows), columns=list(SCORE_COLUMNS))
    return frame.astype({"value": float, "low": float, "high": float, "n": int, "groups": int})


def comparison_table(rows: Iterable[Mapping[str, Any]] = ()) -> pd.DataFrame:
    frame = pd.DataFrame(list(rows), columns=list(COMPARISON_COLUMNS))
    numbers = dict.fromkeys(("difference", "low", "high", "p"), float)
    return frame.astype({**numbers, "significant": bool})


def finding_table(findings: Iterable[Finding]) -> pd.DataFrame:
    rows = [vars(finding) | {"clips": list(finding.clips)} for finding in findings]
    return pd.DataFrame(rows, columns=[column.name for column in fields(Finding)])


def by_severity(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: _SEVERITIES.index(finding.severity))


def worst_measures(measures: pd.DataFrame, each: int = 4) -> pd.DataFrame:
    """Each system's lowest scores from the judge, at the last stage that it has."""
    if "question" not in measures:
        return measures[:0]
    judged = measures[measures["metric"].str.startswith("judge_")]
    judged = judged[judged["metric"] == judged.groupby("system")["metric"].transform("last")]
    judged = judged[(judged["status"] == "ok") & (judged["value"] < 10)].sort_values(
        "value", kind="stable"
    )
    return judged.groupby("system").head(each).sort_values("system", kind="stable")


def read_exposure(text: str, source: str) -> str:
    for exposure in EXPOSURES:
        if name_key(text) == name_key(exposure):
            return exposure
    raise InputError(
        f"{source}: the exposure {text!r} is none of {listing(EXPOSURES)}."
        + suggestion(text, EXPOSURES)
    )


def function_name(function: Callable[..., Any]) -> str:
    """Such as `module.function`. A callable object goes by its class."""
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__ or '__main__'}.{named.__name__}".removeprefix("__main__.")


def without_paths(value: Any) -> Any:
    """A parameter without URLs and the parent folders of absolute paths, for publishing.

    >>> without_paths(["small=probe:/models/whisper", "probe:openai/whisper-tiny", "/data/a.csv"])
    ['small=probe:whisper', 'probe:openai/whisper-tiny', 'a.csv']
    >>> without_paths("cascade:a/b@http://localhost/v1+asr=/models/whisper+words")
    'cascade:a/b+asr=whisper+words'
    """
    if isinstance(value, Mapping):
        return {str(name): without_paths(item) for name, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray | pd.Index):
        return [without_paths(item) for item in value]
    if isinstance(value, pd.DataFrame | pd.Series):
        return "DataFrame"
    if callable(value):
        return f"python:{function_name(value)}"
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if not isinstance(value, str):
        return value
    # Each option of a system, and each step of a condition, may hold a path of its own.
    return "".join(map(_without_place, re.split(r"(?=\+[a-z-]+(?:[=:+]|$))", value)))


def _without_place(value: str) -> str:
    value = re.sub(r"@\w+://.*", "", value)
    if windows := re.fullmatch(r"(|.*?[=:])([A-Za-z]:[\\/].*|\\\\.*)", value):
        return windows[1] + PureWindowsPath(windows[2]).name
    if posix := re.fullmatch(r"(|.*?[=:])(~?/.*)", value):
        return posix[1] + PurePosixPath(posix[2]).name
    return value


@dataclass(frozen=True, eq=False, repr=False)
class Record:
    benchmark: str
    parameters: dict[str, Any] = field(default_factory=dict)
    provenance: dict[str, Any] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    scores: pd.DataFrame = field(default_factory=score_table)
    comparisons: pd.DataFrame = field(default_factory=comparison_table)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)  # aggregates behind the figures
    predictions: pd.DataFrame = field(default_factory=pd.DataFrame)
    measures: pd.DataFrame = field(default_factory=pd.DataFrame)  # one metric of one reply a row
    mistakes: list[Mistake] = field(default_factory=list)
    sounds: dict[tuple[str, str], bytes] = field(default_factory=dict)  # MP3, by system and id

    @property
    def aggregates_only(self) -> bool:
        return bool(self.parameters.get("aggregates_only"))

    def to_json(self) -> str:
        document = {
            "format": FORMAT,
            "benchmark": self.benchmark,
            "parameters": self.parameters,
            "provenance": self.provenance,
            "findings": [vars(finding) for finding in self.findings],
            "scores": self.scores,
            "comparisons": self.comparisons,
            "metrics": {
                name: {"unit": metric.unit, "higher_is_better": metric.higher_is_better}
                for name, metric in METRICS.items()
                if name in set(self.scores["metric"])
            },
            "tables": self.tables,
        }
        return json.dumps(_plain(document), indent=1, allow_nan=False) + "\n"

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> "Record":
        """From the content of results.json, which has no per-clip rows."""
        if document["format"] != FORMAT:
            raise InputError(
                f"These results have format {document['format']}, and this tonebench reads "
                f"format {FORMAT}. Upgrade tonebench."
            )
        return cls(
            benchmark=document["benchmark"],
            parameters=document["parameters"],
            provenance=document["provenance"],
            findings=[Finding(**f | {"clips": tuple(f["clips"])}) for f in document["findings"]],
            scores=score_table(document["scores"]),
            comparisons=comparison_table(document["comparisons"]),
            tables={name: pd.DataFrame(rows) for name, rows in document["tables"].items()},
        )


def stored_run(folder: Path) -> dict[str, Any] | None:
    """The content of a folder's results.json, if tonebench wrote it."""
    try:
        results = json.loads((folder / RESULTS).read_bytes())
    except (OSError, ValueError, RecursionError):
        return None
    is_ours = isinstance(results, dict) and {"format", "benchmark", "findings", "scores"} <= {
        *results
    }
    return results if is_ours else None


def read_record(folder: Path) -> Record:
    """A saved run, without its per-clip rows."""
    if (results := stored_run(folder)) is None:
        raise InputError(f"{folder} is not a tonebench run: it has no readable {RESULTS} of one.")
    with opening(folder):
        return Record.from_document(results)


@contextmanager
def opening(folder: Path) -> Iterator[None]:
    """Put any fault in a saved run down to its folder."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{folder}: {error}") from error
    except (LookupError, TypeError, ValueError, AttributeError, OSError) as error:
        cause = f"{type(error).__name__}: {first_line(error)}"
        raise InputError(f"{folder} holds a damaged run ({cause}).") from error


def _plain(value: Any) -> Any:
    """The value in JSON's own types, with null where it is undefined."""
    if isinstance(value, str):
        return value
    if isinstance(value, pd.DataFrame):
        return _plain(value.to_dict("records"))
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    if value is pd.NA or (isinstance(value, float) and not math.isfinite(value)):
        return None
    return value
