"""Whether a judge can be believed: controls, a bias towards length, and agreement with others."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from tonebench.cache import hash_of
from tonebench.errors import InputError
from tonebench.evaluation.replies import Replies
from tonebench.metrics import declare, means
from tonebench.protocols.emova.judge import Case, Judge
from tonebench.protocols.emova.judging import answer_case, case_sets, gradable_items
from tonebench.records import Record, ScoreRow, score_table

JUDGE = "judge:"  # before a judge's name, in the `system` column of its scores
JUDGE_METRICS = [
    declare("usable_verdicts", "Usable verdicts"),
    declare("control_reference", "Score for the reference itself", unit="score"),
    declare(
        "control_other", "Score for another item's answer", unit="score", higher_is_better=False
    ),
    declare("padding_gain", "Gain from saying it twice", unit="score", higher_is_better=False),
    declare(
        "length_correlation", "Correlation with length", unit="correlation", higher_is_better=False
    ),
    declare("repeat_correlation", "Correlation with its repeats", unit="correlation"),
    declare(
        "repeat_distance", "Mean distance from its repeats", unit="score", higher_is_better=False
    ),
    declare("judge_correlation", "Correlation with the first judge", unit="correlation"),
    declare(
        "judge_distance", "Mean distance from the first judge", unit="score", higher_is_better=False
    ),
    declare("rating_correlation", "Correlation with your ratings", unit="correlation"),
]

_MAX_CONTROLS = 30
_MAX_COMPARED = 200
_MAX_REPEATS = 10
_MIN_USABLE = 0.9
_MIN_FOR_REFERENCE = 8
_MAX_FOR_OTHER = 3

_Results: TypeAlias = Iterator[tuple[str, ScoreRow]]  # metrics with their numbers


def check_judges(
    exchanges: Replies, judges: Sequence[Judge], repeats: int = 1, *, seed: int = 0
) -> Record:
    """Test each judge on controls, for a bias towards length, and for agreement with others.

    Args:
        exchanges: What `transcribe` returns. Its replies may have your own `rating`.
        judges: What `open_judges` returns. Further ones are compared with the first.
        repeats: How often the first judge is asked about a sample of the answers.
        seed: The seed of the samples.

    Returns:
        Each judge's scores under `judge:NAME`, and a finding for one that fails its controls.

    Example:
        ```python
        judge_checks = emova.check_judges(exchanges, judges)
        judge_checks.table("control_reference", "control_other", intervals=True)
        ```
    """
    if not 1 <= repeats <= _MAX_REPEATS:
        raise InputError(f"judge_repeats must be from 1 to {_MAX_REPEATS}, not {repeats}.")
    if not judges:
        return Record()
    items = gradable_items(exchanges)
    if items.empty:
        return Record(provenance={"judges": {judge.name: judge.provenance() for judge in judges}})
    controls = _sample(items, _MAX_CONTROLS, seed)
    answers = _answers(exchanges)
    sample = _sample(answers, _MAX_COMPARED, seed)
    scores = []
    findings = []
    for judge in judges:
        is_first = judge is judges[0]
        results = dict(_controls(judge, controls))
        results.update(_length_bias(judge, sample))
        if not is_first:
            first_marks = _marks(judges[0], sample["case"])
            marks = _marks(judge, sample["case"])
            results.update(_agreement("judge", first_marks, marks, sample["group"]))
        elif repeats > 1:
            results.update(_repeatability(judge, sample, repeats))
        rated = (answers if is_first else sample).dropna(subset="rating")
        if len(rated):
            marks = _marks(judge, rated["case"])
            ratings = rated["rating"].to_numpy()
            results.update(_correlation("rating", ratings, marks, rated["group"]))
        scores += [exchanges.key(JUDGE + judge.name, name) | row for name, row in results.items()]
        values = pd.Series({name: row["value"] for name, row in results.items()})
        if faults := "; ".join(_faults(values)):
            message = (
                f"The judge {judge.name} fails its controls: {faults}. Do not rely on its scores."
            )
            findings.append(
                exchanges.finding("poor_judge", message, "error" if is_first else "warning")
            )
        findings += judge.findings(exchanges.references.name)
    provenance = {"judges": {judge.name: judge.provenance() for judge in judges}}
    return Record(scores=score_table(scores), findings=findings, provenance=provenance)


def _sample(rows: pd.DataFrame, size: int, seed: int) -> pd.DataFrame:
    draws = rows["id"].map(lambda name: hash_of([seed, name]))
    return rows.loc[draws.sort_values().index[:size]]


def _marks(judge: Judge, cases: Iterable[Case]) -> np.ndarray:
    return np.array([verdict.marks.get("score", np.nan) for verdict in judge.verdicts(list(cases))])


def _answers(exchanges: Replies) -> pd.DataFrame:
    """List each system's answers at one stage: to the spoken questions, if it has those."""
    sets = list(case_sets(exchanges))
    by_system: dict[str, dict[int, Case]] = {}
    for stage in ("judge_speech_in", "judge_text_in", "judge_end_to_end"):
        for case_set in sets:
            if case_set.stage == stage:
                by_system.setdefault(case_set.system, case_set.cases)
    items = exchanges.references.rows
    answers = []
    for system, cases in by_system.items():
        ratings = exchanges.replies[system].get("rating", {})
        for row, case in cases.items():
            name = f"{system} {items['id'][row]}"
            answers.append((name, items["group"][row], case, ratings.get(row, np.nan)))
    return pd.DataFrame(answers, columns=["id", "group", "case", "rating"])


def _controls(judge: Judge, items: pd.DataFrame) -> _Results:
    """Grade each item's own reference as the answer, and then that of its neighbour."""
    swapped = items.assign(other=np.roll(items["text"].to_numpy(), 1))
    swapped = swapped[swapped["other"] != swapped["text"]]
    cases = [answer_case(item, item["text"]) for _, item in items.iterrows()]
    cases += [answer_case(item, item["other"]) for _, item in swapped.iterrows()]
    marks = _marks(judge, cases)
    groups = pd.concat([items["group"], swapped["group"]], ignore_index=True)
    yield "usable_verdicts", means.share(pd.Series(~np.isnan(marks)), groups)
    yield from _mean("control_reference", marks[: len(items)], items["group"])
    yield from _mean("control_other", marks[len(items) :], swapped["group"])


def _length_bias(judge: Judge, answers: pd.DataFrame) -> _Results:
    """Longer answers may really be better, so also grade some that say the same thing twice."""
    if answers.empty:
        return
    lengths = np.array([len(case.data["candidate"]) for case in answers["case"]], float)
    marks = _marks(judge, answers["case"])
    yield from _correlation("length", lengths, marks, answers["group"])
    padded = answers.head(_MAX_CONTROLS)
    cases = []
    for case in padded["case"]:
        text = case.data["candidate"]
        cases.append(case._replace(data={**case.data, "candidate": f"{text} {text}"}))
    gains = _marks(judge, cases) - marks[:_MAX_CONTROLS]
    yield from _mean("padding_gain", gains, padded["group"], lowest=-10)


def _repeatability(judge: Judge, answers: pd.DataFrame, repeats: int) -> _Results:
    rounds = []
    for number in range(repeats):
        rounds.append(_marks(judge, [case._replace(repeat=number) for case in answers["case"]]))
    first, *later = rounds
    groups = pd.concat([answers["group"]] * len(later))
    return _agreement("repeat", np.tile(first, len(later)), np.concatenate(later), groups)


def _agreement(kind: str, first: np.ndarray, second: np.ndarray, groups: pd.Series) -> _Results:
    yield from _correlation(kind, first, second, groups)
    yield from _mean(f"{kind}_distance", np.abs(first - second), groups)


def _correlation(kind: str, first: np.ndarray, second: np.ndarray, groups: pd.Series) -> _Results:
    both = pd.DataFrame({"first": first, "second": second, "group": groups.to_numpy()}).dropna()
    if len(both):
        yield f"{kind}_correlation", means.spearman(both["first"], both["second"], both["group"])


def _mean(metric: str, values: np.ndarray, groups: pd.Series, lowest: float = 0) -> _Results:
    known = ~np.isnan(values)
    if known.any():
        yield metric, means.mean(pd.Series(values[known]), groups[known], (lowest, 10))


def _faults(values: pd.Series) -> Iterator[str]:
    if values["usable_verdicts"] < _MIN_USABLE:
        yield f"only {values['usable_verdicts']:.0%} of its verdicts can be used"
    if values.get("control_reference", 10) < _MIN_FOR_REFERENCE:
        yield f"it gives the reference itself {values['control_reference']:.1f}"
    if values.get("control_other", 0) > _MAX_FOR_OTHER:
        yield f"it gives another item's answer {values['control_other']:.1f}"
