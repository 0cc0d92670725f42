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
from tonebench.tables import name_key
from tonebench.wording import first_line, listing, suggestion

FORMAT = 1
RESULTS, PREDICTIONS = "results.json", "predictions.csv"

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
class Metric:
    title: str
    unit: str = "fraction"
    higher_is_better: bool = True


METRICS = {
    "uar": Metric("UAR"),
    "accuracy": Metric("Accuracy"),
    "macro_f1": Metric("Macro-F1"),
    "weighted_f1": Metric("Weighted F1"),
    "micro_f1": Metric("Micro-F1"),
    "coverage": Metric("Coverage"),
    "recall": Metric("Recall"),
    "precision": Metric("Precision"),
    "f1": Metric("F1"),
    "ece": Metric("ECE", higher_is_better=False),
    "ece_if_calibrated": Metric("ECE if calibrated", higher_is_better=False),
    "brier": Metric("Brier score", unit="squared error", higher_is_better=False),
    "log_loss": Metric("Log loss", unit="nats", higher_is_better=False),
    "average_precision": Metric("Average precision"),
    "label_ranking_loss": Metric("Label-ranking loss", higher_is_better=False),
    "kl_divergence": Metric("KL divergence", unit="nats", higher_is_better=False),
    "kl_floored": Metric("Clips at the KL floor", higher_is_better=False),
    "js_divergence": Metric("JS divergence", unit="bits", higher_is_better=False),
    "total_variation": Metric("Total variation", higher_is_better=False),
    "cosine": Metric("Cosine", unit="similarity"),
    "mse": Metric("MSE", unit="squared error", higher_is_better=False),
    "kl": Metric("KL", unit="nats", higher_is_better=False),
    "js": Metric("JS", unit="bits", higher_is_better=False),
    "parse_failure": Metric("Parse failures", higher_is_better=False),
    "tied": Metric("Tied", higher_is_better=False),
    "uar_spread": Metric("Spread of UAR", higher_is_better=False),
    "macro_f1_spread": Metric("Spread of macro-F1", higher_is_better=False),
    "mean_confidence": Metric("Confidence"),
    "changed_predictions": Metric("Answers changed", higher_is_better=False),
    "krippendorff_alpha": Metric("Krippendorff's alpha", unit="agreement"),
    "expected_cost": Metric("Cost per clip", unit="cost", higher_is_better=False),
    "miss_rate": Metric("Missed", higher_is_better=False),
    "false_alarm_rate": Metric("False alarms", higher_is_better=False),
    "share_kept": Metric("Kept"),
    "selective_risk": Metric("Errors among the kept", higher_is_better=False),
    "drift": Metric("Drift", higher_is_better=False),
    "oruk_accuracy": Metric("oruk-bench accuracy"),
    "oruk_macro_f1": Metric("oruk-bench macro-F1"),
    "oruk_weighted_f1": Metric("oruk-bench weighted F1"),
}
# Shown first, and compared between systems. The first of each is the one that ranks by default.
HEADLINE = ("uar", "accuracy", "macro_f1")
MULTILABEL_HEADLINE = ("macro_f1", "micro_f1")
KNOWN_CLASSES = "classes:known"  # the slice of clips whose class a system can answer
# Names in the keys of a ladder's scores. docs/ladder.md says what each marks.
SHARED_CLASSES, DOMAIN_CLASSES, SAMPLED = "classes:shared", "classes:domain", "speakers:sampled"
RANDOM_SPLIT, AGAINST_LISTENERS, LOGGED = "split:random", "target:listeners", "logged"
THRESHOLD, TEMPERATURE = "decision:threshold", "calibration:temperature"
LISTENER, MAJORITY, NOTHING = "(one listener)", "(majority class)", "(doing nothing)"
# And in those of DeepDialogue's protocol.
VALIDATION, NATURAL, NORMAL = "split:validation", "balance:natural", "intensity:normal"
# And in VoxEmo's.
PROMPT, UNIFORM, PRIOR, LISTENERS = "prompt:", "(uniform)", "(prior)", "(listeners)"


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


def gravest_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: _SEVERITIES.index(finding.severity))


def read_exposure(text: str, source: str) -> str:
    for exposure in EXPOSURES:
        if name_key(text) == name_key(exposure):
            return exposure
    raise InputError(
        f"{source}: the exposure {text!r} is none of {listing(EXPOSURES)}."
        + suggestion(text, EXPOSURES)
    )


def address_of(function: Callable[..., Any]) -> str:
    """Such as `module.function`. A callable object goes by its class."""
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__ or '__main__'}.{named.__name__}".removeprefix("__main__.")


def portable(value: Any) -> Any:
    """A parameter without URLs and the parent folders of absolute paths, for publishing.

    >>> portable(["small=probe:/models/whisper", "probe:openai/whisper-tiny", "/data/a.csv"])
    ['small=probe:whisper', 'probe:openai/whisper-tiny', 'a.csv']
    >>> portable("cascade:a/b@http://localhost/v1+asr=/models/whisper+words")
    'cascade:a/b+asr=whisper+words'
    """
    if isinstance(value, Mapping):
        return {str(name): portable(item) for name, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray | pd.Index):
        return [portable(item) for item in value]
    if isinstance(value, pd.DataFrame | pd.Series):
        return "DataFrame"
    if callable(value):
        return f"python:{address_of(value)}"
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
    mistakes: list[Mistake] = field(default_factory=list)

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
