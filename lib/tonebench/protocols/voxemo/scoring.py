"""Scoring each prompt and the ensemble: against the labels, and against the listeners' votes."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from tonebench.about import DEMO
from tonebench.cache import hash_of
from tonebench.corpora.corpus import grouped_by, slices_of, votes_of
from tonebench.evaluation.comparison import compare_paired
from tonebench.evaluation.scorer import Scorer
from tonebench.evaluation.scoring import (
    coverage_scores,
    label_scores,
    score_against_votes,
    score_systems,
)
from tonebench.metrics import declare
from tonebench.protocols.voxemo.predicting import PROMPT_ENSEMBLE, PROMPT_PREFIX
from tonebench.protocols.voxemo.samples import SampledCorpus
from tonebench.records import Finding, Record, ScoreRow, combine, comparison_table, score_table
from tonebench.wording import count, listing

ALL_PROMPTS = PROMPT_PREFIX + "all"  # the condition of a spread

# The references that are scored against the votes as if they were systems.
UNIFORM = "(uniform)"
PRIOR = "(prior)"
LISTENERS = "(listeners)"

declare("parse_failure", "Parse failures", higher_is_better=False)
declare("tied", "Tied", higher_is_better=False)
declare("uar_spread", "Spread of UAR", higher_is_better=False)
declare("macro_f1_spread", "Spread of macro-F1", higher_is_better=False)
# This benchmark's names for `kl_divergence` and `js_divergence`.
declare("kl", "KL", unit="nats", higher_is_better=False)
declare("js", "JS", unit="bits", higher_is_better=False)


def score(predictions: pd.DataFrame, materials: Sequence[SampledCorpus]) -> Record:
    """Score the predicted labels, by corpus and language. No label counts as a wrong one.

    Args:
        predictions: What `predict` returns.
        materials: What `audit` returns.

    Returns:
        The scores of each prompt and ensemble, with their spread. Each is compared with the
        system's first prompt, and each system with the others, by its ensemble if it has one.

    Example:
        ```python
        hard = voxemo.score(predictions, samples)
        hard.table("macro_f1", "parse_failure", intervals=True)
        ```
    """
    clips = {sample.corpus.name: sample.corpus.clips for sample in materials}
    records = [Record(predictions=predictions, clips=clips)]
    for sample in materials:
        on_corpus = predictions[predictions["corpus"] == sample.corpus.name]
        for _, rows in on_corpus.groupby("system", sort=False):
            records += _score_system(rows, sample)
        comparisons = comparison_table(_compare_systems(on_corpus))
        records.append(Record(comparisons=comparisons, findings=sample.findings))
    return combine(records)


def _score_system(rows: pd.DataFrame, sample: SampledCorpus) -> Iterator[Record]:
    conditions = dict(list(rows.groupby("condition", sort=False)))
    languages = slices_of(sample.clips, ["language"])
    unit = grouped_by(sample.clips)
    functions = [label_scores, _reply_scores]
    scores = pd.concat(
        score_systems(table, functions, unit, slices=languages, unsliced=[coverage_scores])
        for table in conditions.values()
    )
    yield Record(scores=scores, findings=list(_count_unanswered(rows)))
    yield Record(scores=score_table(_spreads(scores)))

    first, *others = conditions
    for name in others:
        versus = {"condition": first}
        gaps = compare_paired(conditions[name], conditions[first], versus, len(others))
        yield Record(comparisons=comparison_table(gaps))


def _reply_scores(scorer: Scorer) -> Iterator[ScoreRow]:
    """Micro-F1, which differs from accuracy where labels are missing, and the rates of faults."""
    rows = scorer.rows
    yield scorer.row("micro_f1", scorer.interval("micro_f1", len(rows)))
    if rows["condition"].iloc[0] != "none":
        yield scorer.share("parse_failure", rows["status"].eq("unparsed").to_numpy())
    if "tied" in rows and rows["tied"].notna().any():
        yield scorer.share("tied", rows["tied"].eq("true").to_numpy())


def _spreads(scores: pd.DataFrame) -> Iterator[ScoreRow]:
    """The best prompt less the worst. Chance alone makes some spread, so it has no interval."""
    scores = scores[scores["metric"].isin(["uar", "macro_f1"])]
    scores = scores[scores["condition"] != PROMPT_ENSEMBLE]
    for (metric, _), prompts in scores.groupby(["metric", "slice"], sort=False):
        if len(prompts) > 1:
            row = prompts.iloc[0].drop(["low", "high"]).to_dict()
            spread = prompts["value"].max() - prompts["value"].min()
            yield row | {"metric": f"{metric}_spread", "value": spread, "condition": ALL_PROMPTS}


def _count_unanswered(rows: pd.DataFrame) -> Iterator[Finding]:
    rows = rows[rows["condition"] != PROMPT_ENSEMBLE]
    faults = [
        ("parse_failure", ["unparsed"], "without one plain label"),
        ("missing_predictions", ["missing", "failed"], "missing"),
    ]
    for kind, statuses, fault in faults:
        conditions = rows["condition"][rows["status"].isin(statuses)]
        if conditions.empty:
            continue
        prompts = list(conditions.str.removeprefix(PROMPT_PREFIX).unique())
        if prompts != ["none"]:
            fault += f" ({listing(prompts)})"
        message = (
            f"{rows['system'].iloc[0]} has {len(conditions):,} of "
            f"{count(len(rows), 'reply', 'replies')} {fault}. They count as wrong."
        )
        yield Finding(kind, "warning", rows["corpus"].iloc[0], message)


def _compare_systems(rows: pd.DataFrame) -> Iterator[ScoreRow]:
    """Compare each pair of systems in their last conditions: the ensemble, where there is one."""
    final = rows[rows["condition"] == rows.groupby("system")["condition"].transform("last")]
    pairs = list(combinations([table for _, table in final.groupby("system", sort=False)], 2))
    for first, second in pairs:
        versus = {"system": second["system"].iloc[0]}
        if second["condition"].iloc[0] != first["condition"].iloc[0]:
            versus["condition"] = second["condition"].iloc[0]
        yield from compare_paired(first, second, versus, len(pairs))


def against_listeners(
    predictions: pd.DataFrame, materials: Sequence[SampledCorpus], *, seed: int = 0
) -> Record:
    """Score each distribution against the listeners' votes, where a corpus has `votes_<class>`.

    Args:
        predictions: What `predict` returns.
        materials: What `audit` returns.
        seed: The seed with which each clip's listeners are split in two.

    Returns:
        The systems' scores, beside those of a uniform answer, of the corpus's mean vote, and of
        half of the listeners against the other half.

    Example:
        ```python
        soft = voxemo.against_listeners(predictions, samples)
        soft.table("js", intervals=True)
        ```
    """
    records: list[Record] = []
    for sample in materials:
        records += _score_votes(predictions, sample, seed)
    return combine(records)


def _score_votes(predictions: pd.DataFrame, sample: SampledCorpus, seed: int) -> Iterator[Record]:
    name = sample.corpus.name
    all_votes = votes_of(sample.corpus.clips.set_index("id")).sort_index(axis="columns")
    all_votes = all_votes[all_votes.sum(axis="columns") > 0].astype(float)
    votes = all_votes[all_votes.index.isin(sample.clips["id"])]
    if votes.empty:
        return

    def score_rows(rows: pd.DataFrame, targets: pd.DataFrame) -> Record:
        scores = score_against_votes(rows, targets, grouped_by(sample.clips))
        scores = scores.replace({"metric": {"kl_divergence": "kl", "js_divergence": "js"}})
        return Record(scores=scores)

    def as_predictions(reference: str, shares: pd.DataFrame) -> pd.DataFrame:
        rows = sample.blank_predictions().join(shares.add_prefix("p_"), on="id", how="inner")
        return rows.assign(
            system=reference, condition="none", prediction=None, exposure="undeclared"
        )

    for _, rows in predictions[predictions["corpus"] == name].groupby("condition", sort=False):
        yield score_rows(rows, votes)
    prior = all_votes.div(all_votes.sum(axis="columns"), axis="index").mean()
    yield score_rows(as_predictions(UNIFORM, votes * 0 + 1), votes)
    yield score_rows(as_predictions(PRIOR, votes * 0 + prior), votes)
    are_counts = (votes % 1 == 0).all(axis="columns")
    divisible = votes[are_counts & (votes.sum(axis="columns") > 1)]
    if len(divisible):
        half = _random_half(divisible, seed)
        yield score_rows(as_predictions(LISTENERS, half), divisible - half)
    if str(sample.clips.iloc[0].get("path")).startswith(str(DEMO)):
        finding = Finding("votes_simulated", "info", name, "The listeners are simulated.")
        yield Record(findings=[finding])


def _random_half(votes: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Draw half of each clip's votes, in a way that does not depend on the other clips."""
    rows = []
    for clip, counts in zip(votes.index, votes.to_numpy(int), strict=True):
        rng = np.random.RandomState(int(hash_of([seed, clip])[:8], 16))
        ballots = rng.permutation(np.repeat(np.arange(len(counts)), counts))
        rows.append(np.bincount(ballots[: len(ballots) // 2], minlength=len(counts)))
    return pd.DataFrame(rows, votes.index, votes.columns, dtype=float)
