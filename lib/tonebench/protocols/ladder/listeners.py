"""Rung 5: how far listeners agree, and how a system does on the targets that they set."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from tonebench.about import DEMO
from tonebench.corpora.corpus import groups_of, votes_of
from tonebench.evaluation import scoring
from tonebench.evaluation.comparison import compare_tallies
from tonebench.evaluation.fitting import Evaluation
from tonebench.evaluation.predictions import retrained_folds
from tonebench.metrics import METRICS, uncertainty
from tonebench.metrics.agreement import (
    against_same_targets,
    alpha_summary,
    held_out_listener,
    krippendorff_alpha,
)
from tonebench.metrics.means import sum_by_group
from tonebench.protocols.ladder.raters import rater_agreement
from tonebench.records import Finding, Record, ScoreRow, combine, comparison_table, score_table
from tonebench.report import analysis, formatting
from tonebench.report.formatting import BOLD_NOTE, format_value, gap_cell, score_cell
from tonebench.report.lookup import ScoreLookup
from tonebench.report.panels import Cell, Heading, Item, Panel, ReportTable, Row
from tonebench.tables import positions
from tonebench.wording import count

AGAINST_LISTENERS = "target:listeners"  # the condition of scores on the listeners' targets
# The two references, as they are named among the systems.
LISTENER = "(one listener)"
MAJORITY = "(majority class)"

_LEVELS = {0.25: "0–25%", 0.5: "25–50%", 0.75: "50–75%", 1: "75–100%"}  # each includes its top


def agreement(base: Evaluation) -> Record:
    """Measure how far listeners agree, and score the systems against their votes.

    The corpus needs a `votes_<class>` column for each class. With shares in place of counts, only
    the systems are scored, and not the listeners. A rated corpus needs each rater's ratings, and
    its condition is `target:raters`.

    Args:
        base: What `fit` returns.

    Returns:
        Krippendorff's alpha, the soft-label metrics, the scores at each level of agreement, and
        under the condition `target:listeners` those of a held-out listener and of each system on
        the same targets. Without votes it is empty.

    Example:
        ```python
        ladder.agreement(base).table("krippendorff_alpha", intervals=True)
        ```
    """
    corpus = base.audit.corpus
    if corpus.targets:
        return rater_agreement(base)
    clips = corpus.clips.set_index("id", drop=False)
    votes = votes_of(clips).sort_index(axis="columns")
    votes = votes[votes.sum(axis="columns") > 0]
    rows = base.predictions[base.predictions["id"].isin(votes.index)]
    if rows.empty:
        return Record()
    test_votes = votes.loc[rows["id"].unique()]
    soft_scores = scoring.score_against_votes(rows, test_votes, base.grouped_by)
    records = [
        Record(scores=soft_scores, tables={"soft_references": scoring.vote_baselines(test_votes)}),
        _score_by_level(base, rows, test_votes, clips["label"][test_votes.index]),
    ]
    if Path(clips["path"].iloc[0]).is_relative_to(DEMO):
        records.append(Record(provenance={"votes_simulated": True}))

    is_whole = (votes % 1 == 0).all(axis="columns")
    counts = votes[is_whole & (votes.sum(axis="columns") > 1)]
    if left_out := len(votes) - len(counts):
        message = (
            f"{count(left_out, 'clip')} with one vote, or with shares in place of counts, are left "
            "out of Krippendorff's alpha and the held-out listener."
        )
        records.append(Record(findings=[Finding("votes_left_out", "info", corpus.name, message)]))
    if len(counts):
        records.append(_score_alpha(base, counts, groups_of(clips)[counts.index]))
    rows = rows[rows["id"].isin(counts.index)]
    if len(rows):
        records.append(_score_same_targets(base, rows.sort_values("id", kind="stable"), counts))
    return combine(records)


def _score_by_level(
    base: Evaluation, rows: pd.DataFrame, votes: pd.DataFrame, labels: pd.Series
) -> Record:
    """Slice the scores by the share of a clip's listeners who chose its label."""
    is_label = votes.columns.to_numpy() == labels.to_numpy()[:, None]
    shares = (votes * is_label).sum(axis="columns") / votes.sum(axis="columns")
    level = np.searchsorted(list(_LEVELS), shares.round(9))
    levels = pd.DataFrame({"agreement": np.array(list(_LEVELS.values()))[level]}, votes.index)
    functions = [scoring.label_scores, scoring.confidence_scores]
    scores = scoring.score_systems(
        rows, functions, base.grouped_by, classes=base.classes, slices=levels
    )
    return Record(scores=scores[scores["slice"] != "all"])


def _reference_fields(base: Evaluation, name: str) -> ScoreRow:
    fields = scoring.shared_fields(base.predictions, base.grouped_by)
    return fields | {"system": name, "exposure": "undeclared"}


def _score_alpha(base: Evaluation, votes: pd.DataFrame, groups: pd.Series) -> Record:
    sums = sum_by_group(alpha_summary(votes.to_numpy(float)), groups)
    sizes = sum_by_group(votes.sum(axis="columns").to_numpy(float), groups)
    estimate = uncertainty.jackknife(krippendorff_alpha, sums, sizes)
    bounds = METRICS["krippendorff_alpha"].bounds
    value, low, high = map(float, uncertainty.bounded_interval(estimate, bounds))
    row = _reference_fields(base, LISTENER) | {"metric": "krippendorff_alpha", "value": value}
    row |= {"low": low, "high": high, "n": len(votes), "groups": groups.nunique()}
    return Record(scores=score_table([row]), provenance={"votes": int(votes.to_numpy().sum())})


def _score_same_targets(base: Evaluation, predictions: pd.DataFrame, votes: pd.DataFrame) -> Record:
    """Score a held-out listener, the majority class and each system on the others' plurality."""
    clips = predictions.drop_duplicates("id")
    groups = clips["group"]
    listener = held_out_listener(votes.loc[clips["id"]].to_numpy(float))
    support = listener[:, 1].sum(axis=0)
    is_target = support > 0
    classes = list(votes.columns[is_target])
    listener = listener[..., is_target]
    support = support[is_target]
    # How much a hit on each class counts towards each metric.
    weights = {"uar": 1 / support / len(support), "accuracy": np.full(len(support), 1 / len(clips))}

    def score(fields: ScoreRow, tallies: np.ndarray, folds: int = 1) -> Iterator[ScoreRow]:
        sizes = {"n": len(clips), "groups": groups.nunique()}
        sums = sum_by_group(tallies, groups)
        for metric, weight in weights.items():
            estimate = uncertainty.jackknife(METRICS[metric], sums, sums[:, 1] @ weight, folds)
            effective_clips = 1 / (weight**2 @ tallies[:, 1].sum(axis=0))
            value, low, high = map(float, uncertainty.rate_interval(estimate, effective_clips))
            yield fields | sizes | {"metric": metric, "value": value, "low": low, "high": high}

    condition = {"condition": AGAINST_LISTENERS}
    majority = against_same_targets(listener, np.full(len(clips), support.argmax()))
    scores = list(score(_reference_fields(base, LISTENER) | condition, listener))
    scores += score(_reference_fields(base, MAJORITY) | condition, majority)
    gaps = []
    by_system = predictions.groupby("system", sort=False)
    for _, rows in by_system:
        fields = scoring.shared_fields(rows, base.grouped_by) | condition
        tallies = against_same_targets(listener, positions(rows["prediction"], classes))
        folds = retrained_folds(rows)
        scores += score(fields, tallies, folds)
        both = sum_by_group(np.stack([tallies, listener], axis=1), groups)
        for metric, weight in weights.items():
            clip_error = float(np.linalg.norm((tallies - listener)[:, 0] @ weight))
            block_sizes = both[:, 0, 1] @ weight
            gap = compare_tallies(
                metric, both, block_sizes, folds, clip_error, tests=len(by_system)
            )
            gaps.append(fields | gap | {"versus": {"system": LISTENER}})
    return Record(
        scores=score_table(scores),
        comparisons=comparison_table(gaps),
        provenance={"majority": classes[support.argmax()]},
    )


def panel(scores: ScoreLookup, systems: list[str]) -> Panel:
    """Show the listeners' agreement, and each system against them."""
    name = "5. Listeners"
    question = "how far do people agree, and where does it stand?"
    levels = sorted({s.slice for s in scores.scores if s.slice.startswith("agreement:")})
    if not levels:
        answer = "Not measured. Supply each clip's votes, in a votes_<class> column for each class."
        return Panel(question, [], name, answer)
    items = [
        *_same_target_items(scores, systems),
        *_level_items(scores, systems, levels),
        *_soft_label_items(scores, systems),
    ]
    answer = _answer(scores, systems[0])
    if "votes_simulated" in scores.provenance:
        answer = f"The listeners are simulated. {answer}"
    return Panel(question, items, name, answer)


def _answer(scores: ScoreLookup, system: str) -> str:
    alpha = scores.get(LISTENER, "krippendorff_alpha")
    accuracy = scores.get(system, "accuracy", condition=AGAINST_LISTENERS)
    if not (alpha and accuracy):
        return "Agreement: not measured. Supply counts of votes, two or more a clip, that vary."
    listener = scores.score(LISTENER, "accuracy", condition=AGAINST_LISTENERS)
    majority = scores.score(MAJORITY, "accuracy", condition=AGAINST_LISTENERS)
    return (
        f"Krippendorff's alpha is {formatting.format_score(alpha)}. The other listeners' choice is "
        f"matched by one listener on {format_value(listener)} of clips, by the system on "
        f"{format_value(accuracy)}, and by always “{scores.provenance['majority']}” on "
        f"{format_value(majority)}."
    )


def _same_target_items(scores: ScoreLookup, systems: list[str]) -> Iterator[Item]:
    if "majority" not in scores.provenance:
        return

    def cells(system: str) -> list[Cell]:
        row = []
        for metric in ("accuracy", "uar"):
            score = scores.get(system, metric, condition=AGAINST_LISTENERS)
            gap = scores.gap(system, metric, "system", condition=AGAINST_LISTENERS)
            row += [score_cell(score), gap_cell(gap) if gap else Cell("")]
        return row

    always = f"always “{scores.provenance['majority']}”"
    rows = [
        Row("One listener", cells(LISTENER), "held out from the others", is_reference=True),
        *(Row(system, cells(system)) for system in systems),
        Row("Majority", cells(MAJORITY), always, is_reference=True),
    ]
    yield Heading("Everyone against the same targets")
    yield (
        f"Alpha, over {count(scores.provenance['votes'], 'vote')}, is 1 where listeners always "
        "agree and 0 at chance. Below, each listener is held out in turn, and the commonest choice "
        "of the rest is the target. A system that was trained on other labels, such as what an "
        f"actor meant, can score well on those and badly here. {BOLD_NOTE}"
    )
    yield ReportTable(["", "Accuracy %", "Against a listener", "UAR %", "Against a listener"], rows)


def _level_items(scores: ScoreLookup, systems: list[str], levels: list[str]) -> Iterator[Item]:
    metrics = ("accuracy", "uar", "mean_confidence")
    rows = []
    for level in levels:
        size = formatting.format_size(scores.score(systems[0], "accuracy", slice=level))
        rows.append(Row(f"{level.partition(':')[2]} of listeners chose the label", note=size))
        for system in systems:
            cells = [score_cell(scores.get(system, metric, slice=level)) for metric in metrics]
            rows.append(Row(system, cells))
    yield Heading("By level of agreement")
    yield "These scores are against the corpus's labels. Each range includes its upper end."
    yield ReportTable(["System", *map(formatting.metric_heading, metrics)], rows)


def _soft_label_items(scores: ScoreLookup, systems: list[str]) -> Iterator[Item]:
    if table := analysis.votes_table(scores, systems):
        metrics = analysis.vote_metrics()
        rows = [Row(s, [score_cell(scores.get(s, metric)) for metric in metrics]) for s in systems]
        baselines = [row for row in table.rows if row.is_reference]
        yield Heading(analysis.VOTES_QUESTION)
        yield analysis.VOTES_NOTE
        yield table._replace(rows=rows + baselines)
