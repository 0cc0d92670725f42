"""Hard-label scores for each prompt, their spread, and the ensemble against its rivals."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import pandas as pd

from tonebench.corpora.corpus import slices_of
from tonebench.evaluation.comparison import compare_paired
from tonebench.evaluation.scoring import coverage, overall, tabulate
from tonebench.keys import PROMPT
from tonebench.metrics.outcomes import Figure, Outcomes
from tonebench.protocols.part import Part, joined
from tonebench.protocols.voxemo.material import Material
from tonebench.records import Finding, comparison_table, score_table
from tonebench.systems.prompts import ENSEMBLE
from tonebench.wording import count, listing


def score(predictions: pd.DataFrame, materials: Sequence[Material]) -> Part:
    """By corpus and language. A reply that is unparsed, failed or missing counts as wrong."""
    parts = [Part(predictions=predictions)]
    for material in materials:
        rows = predictions[predictions["corpus"] == material.corpus.name]
        parts += [_system(own, material) for _, own in rows.groupby("system", sort=False)]
        parts.append(
            Part(comparisons=comparison_table(_between_systems(rows)), findings=material.findings)
        )
    return joined(parts)


def _further(outcomes: Outcomes) -> Iterator[Figure]:
    yield outcomes.figure("micro_f1", outcomes.rate("micro_f1", len(outcomes.gold)))


def _failures(outcomes: Outcomes) -> Iterator[Figure]:
    rows = outcomes.rows
    if rows["condition"].iloc[0] != "none":
        yield outcomes.figure(
            "parse_failure", outcomes.share(rows["status"].eq("unparsed").to_numpy())
        )
    if "tied" in rows and rows["tied"].notna().any():
        yield outcomes.figure("tied", outcomes.share(rows["tied"].eq("true").to_numpy()))


def _system(rows: pd.DataFrame, material: Material) -> Part:
    classes, languages = sorted(set(rows["label"])), slices_of(material.clips, ["language"])
    conditions = dict(list(rows.groupby("condition", sort=False)))
    scores = pd.concat(
        tabulate(
            own,
            classes,
            material.unit,
            "in-distribution",
            [overall, _further, _failures],
            [coverage],
            languages,
        )
        for own in conditions.values()
    )
    first, *others = conditions
    gaps = (
        gap
        for name in others
        for gap in compare_paired(
            conditions[name], conditions[first], {"condition": first}, len(others)
        )
    )
    findings = list(_unanswered(rows[rows["condition"] != PROMPT + ENSEMBLE]))
    return joined(
        [
            Part(scores, comparison_table(gaps), findings=findings),
            Part(score_table(_spreads(scores))),
        ]
    )


def _spreads(scores: pd.DataFrame) -> Iterator[dict]:
    """The best prompt less the worst. Chance alone makes some, so it has no interval."""
    scores = scores[
        scores["metric"].isin(["uar", "macro_f1"]) & (scores["condition"] != PROMPT + ENSEMBLE)
    ]
    for (metric, _), own in scores.groupby(["metric", "slice"], sort=False):
        if len(own) > 1:
            spread = {
                "metric": f"{metric}_spread",
                "value": own["value"].max() - own["value"].min(),
            }
            yield (
                own.iloc[0].drop(["low", "high"]).to_dict() | spread | {"condition": PROMPT + "all"}
            )


def _unanswered(rows: pd.DataFrame) -> Iterator[Finding]:
    system, corpus = rows["system"].iloc[0], rows["corpus"].iloc[0]
    for kind, statuses, what in (
        ("parse_failure", ["unparsed"], "without one plain label"),
        ("missing_predictions", ["missing", "failed"], "missing"),
    ):
        if len(own := rows[rows["status"].isin(statuses)]):
            prompts = listing(own["condition"].str.removeprefix(PROMPT).unique())
            message = (
                f"{system} has {len(own):,} of {count(len(rows), 'reply', 'replies')} {what}"
                f"{f' ({prompts})' * (prompts != 'none')}. They count as wrong."
            )
            yield Finding(kind, "warning", corpus, message)


def final_answers(rows: pd.DataFrame) -> pd.DataFrame:
    """Of each system its last condition: the ensemble, if it has one."""
    return rows[rows["condition"] == rows.groupby("system")["condition"].transform("last")]


def _between_systems(rows: pd.DataFrame) -> Iterator[dict]:
    systems = [own for _, own in final_answers(rows).groupby("system", sort=False)]
    pairs = list(combinations(systems, 2))
    for first, second in pairs:
        versus = {name: second[name].iloc[0] for name in ("system", "condition")}
        if versus["condition"] == first["condition"].iloc[0]:
            del versus["condition"]
        yield from compare_paired(first, second, versus, len(pairs))
