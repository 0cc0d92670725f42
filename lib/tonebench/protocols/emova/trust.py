"""Whether the judge can be believed, and whether the test items were trained on."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from rapidfuzz import fuzz, process

from tonebench.cache import hash_of
from tonebench.corpora.references import References
from tonebench.errors import InputError
from tonebench.evaluation.exchanges import Exchanges
from tonebench.keys import JUDGE
from tonebench.metrics import means
from tonebench.metrics.transcripts import normalise
from tonebench.protocols.emova.judge import Case, Judge
from tonebench.protocols.emova.judging import answer_case, gradable, plans
from tonebench.protocols.part import Part, joined
from tonebench.records import Finding, score_table
from tonebench.wording import count, listing

CONTROLS, COMPARED, MAX_REPEATS = 30, 200, 10
MIN_USABLE, MIN_FOR_REFERENCE, MAX_FOR_OTHER = 0.9, 8, 3

_MIN_SIMILARITY = 90


def _scores(judge: Judge, cases: Sequence[Case]) -> np.ndarray:
    return np.array([verdict.marks.get("score", np.nan) for verdict in judge.verdicts(cases)])


def _sample(rows: pd.DataFrame, keys: pd.Series, size: int, seed: int) -> pd.DataFrame:
    return rows.loc[keys.map(lambda key: hash_of([seed, key])).sort_values().index[:size]]


def check_judges(
    exchanges: Exchanges, judges: Sequence[Judge], repeats: int = 1, *, seed: int = 0
) -> Part:
    """Controls, a leaning towards length, and agreement with other judges, repeats and ratings."""
    if not 1 <= repeats <= MAX_REPEATS:
        raise InputError(f"judge_repeats must be from 1 to {MAX_REPEATS}, not {repeats}.")
    if not judges:
        return Part()
    if (items := gradable(exchanges)).empty:
        return _facts(judges)
    answers, controls = _answers(exchanges), _sample(items, items["id"], CONTROLS, seed)
    compared = _sample(answers, answers["key"], COMPARED, seed)
    parts = []
    for judge in judges:
        fields = exchanges.fields(JUDGE + judge.name)
        figures = [*_controls(judge, controls), *_leaning(judge, compared)]
        if judge is not judges[0]:
            figures += _agreement(
                "judge", compared, *(_scores(j, list(compared["case"])) for j in (judges[0], judge))
            )
        elif repeats > 1:
            first, *again = (
                _scores(judge, [case._replace(repeat=n) for case in compared["case"]])
                for n in range(repeats)
            )
            figures += _agreement(
                "repeat",
                pd.concat([compared] * len(again)),
                np.tile(first, len(again)),
                np.concatenate(again),
            )
        if len(rated := (answers if judge is judges[0] else compared).dropna(subset="rating")):
            figures += _agreement(
                "rating", rated, rated["rating"].to_numpy(), _scores(judge, list(rated["case"]))
            )[:1]
        doubts = _doubts(
            judge,
            {figure["metric"]: figure["value"] for figure in figures},
            exchanges,
            judge is judges[0],
        )
        parts.append(
            Part(score_table(fields | figure for figure in figures), findings=list(doubts))
        )
    return joined([*parts, _facts(judges)])


def _facts(judges: Sequence[Judge]) -> Part:
    return Part(provenance={"judges": {judge.name: judge.provenance() for judge in judges}})


def _answers(exchanges: Exchanges) -> pd.DataFrame:
    """Each system's text replies: to the spoken questions if it has those."""
    order = {"judge_speech_in": 0, "judge_text_in": 1, "judge_end_to_end": 2}
    chosen: dict[str, dict[int, Case]] = {}
    for system, _, _, cases in sorted(
        (p for p in plans(exchanges) if p[1] in order), key=lambda p: order[p[1]]
    ):
        chosen.setdefault(system, cases)
    items = exchanges.references.rows
    rows = [
        (
            f"{system} {items['id'][row]}",
            items["group"][row],
            case,
            exchanges.replies[system].get("rating", {}).get(row, np.nan),
        )
        for system, cases in chosen.items()
        for row, case in cases.items()
    ]
    return pd.DataFrame(rows, columns=["key", "group", "case", "rating"])


def _mean(
    metric: str, values: np.ndarray, groups: pd.Series, least: float = 0
) -> list[dict[str, Any]]:
    known = ~np.isnan(values)
    if not known.any():
        return []
    groups = groups[known].reset_index(drop=True)
    return [{"metric": metric} | means.mean(pd.Series(values[known]), groups, (least, 10))]


def _controls(judge: Judge, items: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Each item with its own reference as the candidate, and with that of the next one."""
    swapped = items.assign(other=np.roll(items["text"].to_numpy(), 1))
    swapped = swapped[swapped["other"] != swapped["text"]]
    cases = [answer_case(item, item["text"]) for _, item in items.iterrows()]
    cases += [answer_case(item, item["other"]) for _, item in swapped.iterrows()]
    scores, groups = (
        _scores(judge, cases),
        pd.concat([items["group"], swapped["group"]], ignore_index=True),
    )
    yield {"metric": "usable_verdicts"} | means.share(pd.Series(~np.isnan(scores)), groups)
    yield from _mean("control_reference", scores[: len(items)], items["group"])
    yield from _mean("control_other", scores[len(items) :], swapped["group"])


def _leaning(judge: Judge, answers: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Longer answers may really be better. Saying the same thing twice is not."""
    if answers.empty:
        return
    cases = list(answers["case"])
    lengths, scores = (
        np.array([len(case.data["candidate"]) for case in cases], float),
        _scores(judge, cases),
    )
    yield from _agreement("length", answers, lengths, scores)[:1]
    doubled = [
        c._replace(data={**c.data, "candidate": " ".join([c.data["candidate"]] * 2)})
        for c in cases[:CONTROLS]
    ]
    yield from _mean(
        "padding_gain",
        _scores(judge, doubled) - scores[:CONTROLS],
        answers["group"][:CONTROLS],
        -10,
    )


def _agreement(
    kind: str, answers: pd.DataFrame, first: np.ndarray, second: np.ndarray
) -> list[dict[str, Any]]:
    both = pd.DataFrame(
        {"first": first, "second": second, "group": answers["group"].to_numpy()}
    ).dropna()
    if both.empty:
        return []
    correlation = {"metric": f"{kind}_correlation"} | means.spearman(
        both["first"], both["second"], both["group"]
    )
    return [correlation, *_mean(f"{kind}_distance", np.abs(first - second), answers["group"])]


def _doubts(
    judge: Judge, values: dict[str, float], exchanges: Exchanges, is_first: bool
) -> Iterator[Finding]:
    faults = []
    if values["usable_verdicts"] < MIN_USABLE:
        faults.append(f"only {values['usable_verdicts']:.0%} of its verdicts can be used")
    if values.get("control_reference", 10) < MIN_FOR_REFERENCE:
        faults.append(f"it gives the reference itself {values['control_reference']:.1f}")
    if values.get("control_other", 0) > MAX_FOR_OTHER:
        faults.append(f"it gives another item's answer {values['control_other']:.1f}")
    if faults:
        message = (
            f"The judge {judge.name} fails its controls: {'; '.join(faults)}. Do not rely on "
            "its scores."
        )
        yield Finding(
            "poor_judge", "error" if is_first else "warning", exchanges.references.name, message
        )


def near_duplicates(references: References, training: References | None) -> Part:
    """Test questions that are nearly the same as a training question."""
    if training is None:
        return Part()
    known = sorted(set(map(normalise, training.rows["question"])) - {""})
    items = references.rows[references.rows["question"] != ""]
    if not known or items.empty:
        raise InputError(f"Both {references.name} and {training.name} need a question column.")
    seen = items["question"].map(
        lambda text: bool(
            process.extractOne(
                normalise(text), known, scorer=fuzz.ratio, score_cutoff=_MIN_SIMILARITY
            )
        )
    )
    ids, findings = items["id"][seen], []
    if len(ids):
        message = (
            f"{len(ids):,} of {count(len(items), 'test question')} nearly repeat one in "
            f"{training.name}: "
            f"{listing(ids, limit=4)}."
        )
        findings.append(Finding("near_duplicates", "warning", references.name, message, tuple(ids)))
    facts = {"name": training.name, "questions": len(known), "near_duplicates": len(ids)}
    return Part(findings=findings, provenance={"training": facts})
