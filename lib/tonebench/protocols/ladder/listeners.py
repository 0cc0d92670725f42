"""Rung 5: how far listeners agree, and how a system does on the targets that they set."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tonebench.about import DEMO
from tonebench.corpora.corpus import groups_of, votes_of
from tonebench.evaluation.comparison import tested_gap
from tonebench.evaluation.predictions import retrained_folds
from tonebench.evaluation.scoring import confidence_figures, overall, score_fields, tabulate
from tonebench.keys import AGAINST_LISTENERS, LISTENER, MAJORITY
from tonebench.metrics import agreement as measures
from tonebench.metrics import classification, soft, uncertainty
from tonebench.protocols.ladder.speakers import Base
from tonebench.protocols.part import Part, joined
from tonebench.records import Finding, comparison_table, score_table
from tonebench.tables import positions
from tonebench.wording import count

_LEVELS = {0.25: "0–25%", 0.5: "25–50%", 0.75: "50–75%", 1: "75–100%"}  # each includes its top


def agreement(base: Base) -> Part:
    """Needs `votes_<class>` columns. With shares in place of counts, listeners are not graded."""
    clips = base.audit.corpus.clips.set_index("id", drop=False)
    votes = votes_of(clips).sort_index(axis="columns")
    votes = votes[votes.sum(axis="columns") > 0]
    rows = base.predictions[base.predictions["id"].isin(votes.index)]
    if rows.empty:
        return Part()
    tested = votes.loc[rows["id"].unique()]
    parts = [
        Part(
            soft.score_against_votes(rows, tested, *base.how),
            tables={"soft_references": soft.reference_table(tested)},
        ),
        _by_level(base, rows, tested, clips["label"][tested.index]),
    ]
    if Path(clips["path"].iloc[0]).is_relative_to(DEMO):
        parts.append(Part(provenance={"votes_simulated": True}))
    counted = votes[(votes % 1 == 0).all(axis="columns") & (votes.sum(axis="columns") > 1)]
    if left_out := len(votes) - len(counted):
        message = (
            f"{count(left_out, 'clip')} with one vote, or with shares in place of counts, are left "
            "out of Krippendorff's alpha and the held-out listener."
        )
        parts.append(
            Part(findings=[Finding("votes_left_out", "info", base.audit.corpus.name, message)])
        )
    if len(counted):
        parts.append(_alpha(base, counted, groups_of(clips)[counted.index]))
    if len(graded := rows[rows["id"].isin(counted.index)]):
        parts.append(_same_targets(base, graded.sort_values("id", kind="stable"), counted))
    return joined(parts)


def _by_level(base: Base, rows: pd.DataFrame, votes: pd.DataFrame, labels: pd.Series) -> Part:
    """By the share of a clip's listeners who chose its label."""
    for_label = (votes * (votes.columns.to_numpy() == labels.to_numpy()[:, None])).sum(axis=1)
    level = np.searchsorted(list(_LEVELS), (for_label / votes.sum(axis="columns")).round(9))
    levels = pd.DataFrame({"agreement": np.array(list(_LEVELS.values()))[level]}, votes.index)
    scores = tabulate(rows, base.classes, *base.how, [overall, confidence_figures], (), levels)
    return Part(scores[scores["slice"] != "all"])


def _summed(per_clip: np.ndarray, groups: pd.Series) -> np.ndarray:
    blocks = uncertainty.blocks(pd.factorize(groups, sort=True)[0], np.zeros(len(groups), int))
    sums = np.zeros((blocks.max() + 1, *per_clip.shape[1:]))
    np.add.at(sums, blocks, per_clip)
    return sums


def _reference_fields(base: Base, system: str) -> dict[str, Any]:
    fields = score_fields(base.predictions, *base.how)
    return fields | {"system": system, "exposure": "undeclared"}


def _alpha(base: Base, votes: pd.DataFrame, groups: pd.Series) -> Part:
    summary = _summed(measures.alpha_summary(votes.to_numpy(float)), groups)
    estimate = uncertainty.jackknife(measures.krippendorff_alpha, summary)
    value, low, high = map(float, uncertainty.t_interval(estimate))
    low, high = (low, min(high, 1)) if high - low > 1e-12 else (np.nan, np.nan)
    figure = {"metric": "krippendorff_alpha", "value": value, "low": low, "high": high}
    row = _reference_fields(base, LISTENER) | figure | {"n": len(votes), "groups": groups.nunique()}
    return Part(score_table([row]), provenance={"votes": int(votes.to_numpy().sum())})


def _same_targets(base: Base, rows: pd.DataFrame, votes: pd.DataFrame) -> Part:
    clips = rows.drop_duplicates("id")
    listener = measures.held_out_listener(votes.loc[clips["id"]].to_numpy(float))
    support = listener[:, 1].sum(axis=0)
    listener, classes = listener[..., support > 0], list(votes.columns[support > 0])
    support = support[support > 0]
    commonest = np.full(len(clips), support.argmax())
    entrants = [
        (_reference_fields(base, LISTENER), listener, 1),
        (_reference_fields(base, MAJORITY), measures.against_same_targets(listener, commonest), 1),
    ]
    for _, own in rows.groupby("system", sort=False):
        tallies = measures.against_same_targets(listener, positions(own["prediction"], classes))
        entrants.append((score_fields(own, *base.how), tallies, retrained_folds(own)))
    sizes = {"n": len(clips), "groups": clips["group"].nunique()}
    weights = {"uar": 1 / support / len(support), "accuracy": np.full(len(support), 1 / len(clips))}
    scores, gaps = [], []
    for fields, tallies, folds in entrants:
        fields = fields | {"condition": AGAINST_LISTENERS}
        for metric, weight in weights.items():
            graded = _Graded(metric, weight, clips["group"], folds)
            scores.append(fields | graded.score(tallies) | sizes)
            if fields["system"] not in (LISTENER, MAJORITY):
                gaps.append(fields | graded.gap(tallies, listener, len(entrants) - 2))
    majority = {"majority": classes[support.argmax()]}
    return Part(score_table(scores), comparison_table(gaps), provenance=majority)


class _Graded:
    """One metric on per-clip tallies, in which a hit on a class counts for `weights`."""

    def __init__(self, metric: str, weights: np.ndarray, groups: pd.Series, folds: int) -> None:
        self._metric, self._weights, self._groups, self._folds = metric, weights, groups, folds
        self._statistic = getattr(classification, metric)

    def score(self, tallies: np.ndarray) -> dict[str, Any]:
        parts = _summed(tallies, self._groups)
        estimate = uncertainty.jackknife(self._statistic, parts, self._folds)
        clips = 1 / (self._weights**2 @ tallies[:, 1].sum(axis=0))
        interval = uncertainty.rate_interval(estimate, clips)._asdict()
        return {"metric": self._metric} | {name: float(end) for name, end in interval.items()}

    def gap(self, tallies: np.ndarray, listener: np.ndarray, tests: int) -> dict[str, Any]:
        both = _summed(np.stack([tallies, listener], axis=1), self._groups)
        clip_error = float(np.linalg.norm((tallies - listener)[:, 0] @ self._weights))
        outcome = tested_gap(self._metric, both, self._folds, clip_error, tests)
        return outcome | {"versus": {"system": LISTENER}}
