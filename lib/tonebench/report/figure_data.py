"""What each figure shows, taken from a record. What a record lacks is refused with the reason."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import pandas as pd

from tonebench.errors import InputError
from tonebench.evaluation.mistakes import multilabel_corpora
from tonebench.evaluation.recording import aggregate_tables
from tonebench.evaluation.selection import (
    Names,
    known_names,
    only_value,
    require_predictions,
    select_rows,
)
from tonebench.media.conditions import parse_condition
from tonebench.records import KEY, Record
from tonebench.report.figures import CLEAN, Point
from tonebench.wording import listing, suggestion

# By system and kind of noise, the score at each signal-to-noise ratio.
NoiseCurves: TypeAlias = dict[tuple[str, str], dict[float, Point]]
# By system, the score of each group of clips.
GroupScores: TypeAlias = dict[str, dict[str, Point]]

_MAX_OTHER_PREDICTIONS = 3
_NOISES = ("noise", "babble", "overlap")  # the steps whose amount is a signal-to-noise ratio


def aggregate_table(
    record: Record,
    name: str,
    system: Names,
    corpus: str | None,
    condition: str | None = None,
    trained_on: str | None = None,
) -> pd.DataFrame:
    """Return `confusions`, `reliability` or `speakers` on one corpus. It may be empty.

    It is counted from the predictions. A run without them stores it for the plain holdout.
    """
    if record.targets:
        raise InputError("This figure is for classes. For ratings, see tonebench.plot.ratings.")
    is_plain = condition in (None, "none") and trained_on is None
    if record.predictions.empty and is_plain and "confusions" in record.tables:
        table = record.tables["confusions"]
        main = {} if "corpus" in table else {"corpus": record.provenance["corpus"]["name"]}
        _refuse_multilabel(record, corpus)
        rows = select_rows(record, table.assign(**main), system, corpus)
        corpus = only_value(rows, "corpus")
        stored = record.tables.get(name, table[:0]).assign(**main)
        return stored[stored["system"].isin(rows["system"]) & stored["corpus"].eq(corpus)]

    rows = select_rows(record, require_predictions(record), system, corpus, condition, trained_on)
    corpus = only_value(rows, "corpus")
    _refuse_multilabel(record, corpus)
    unit = record.corpora.get(corpus, {}).get("grouped_by", "clip")
    tables = aggregate_tables(rows.dropna(subset="label"), unit)
    return tables.get(name, tables["confusions"][:0])


def _refuse_multilabel(record: Record, corpus: str | None) -> None:
    if corpus in multilabel_corpora(record):
        raise InputError(f"{corpus} gives a clip several labels, and this figure is for one.")


def confusion_counts(table: pd.DataFrame, classes: Sequence[str]) -> pd.DataFrame:
    """Arrange one system's `confusions` as labels by predictions. Other answers come last."""
    predicted = table["prediction"].astype(object).fillna("(no answer)")
    is_other = table["prediction"].notna() & ~table["prediction"].isin(classes)
    if predicted[is_other].nunique() > _MAX_OTHER_PREDICTIONS:
        predicted = predicted.mask(is_other, "(any other)")
    counts = table["clips"].groupby([table["label"], predicted]).sum().unstack()
    columns = [*classes, *counts.columns.difference(classes)]
    return counts.reindex(index=classes, columns=columns).fillna(0)


def speaker_scores(speakers: pd.DataFrame) -> GroupScores:
    """Read the table `speakers`. One speaker has no interval over speakers."""
    scores: GroupScores = {}
    for row in speakers.itertuples():
        scores.setdefault(row.system, {})[row.speaker] = Point(row.accuracy)
    return scores


def slice_scores(scores: pd.DataFrame, column: str) -> GroupScores:
    """Read one metric's scores of the slices of a column, such as `sex:female`."""
    found: GroupScores = {}
    for row in scores[scores["slice"].str.startswith(f"{column}:")].itertuples():
        group = row.slice.removeprefix(f"{column}:")
        found.setdefault(row.system, {})[group] = Point(row.value, row.low, row.high)
    return found


def as_series(
    scores: GroupScores, by_score: bool
) -> tuple[list[str], dict[str, list[Point | None]]]:
    """Order the groups, from the lowest mean score if asked, and list each system's scores."""
    names = list(dict.fromkeys(name for groups in scores.values() for name in groups))
    names.sort(key=_natural_order)
    if by_score:
        values = {system: {g: s.value for g, s in own.items()} for system, own in scores.items()}
        names = list(pd.DataFrame(values).mean(axis="columns").sort_values(kind="stable").index)
    return names, {system: [own.get(name) for name in names] for system, own in scores.items()}


def _natural_order(name: str) -> tuple[float, str]:
    """Put names that start with a number first, in the order of those numbers.

    >>> sorted(["unknown", "10–14", "2.5–9", "-1"], key=_natural_order)
    ['-1', '2.5–9', '10–14', 'unknown']
    """
    number = re.match(r"-?\d+(\.\d+)?", name)
    return float(number[0]) if number else math.inf, name


def metric_scores(scores: pd.DataFrame, metric: str, figure: str) -> pd.DataFrame:
    """Keep one metric's scores over all classes. `figure` says what they are, for a message."""
    overall = scores[scores["class"].isna()]
    known = list(overall["metric"].unique())
    if metric not in known:
        raise InputError(
            f"This result has no {metric!r} {figure}. It has {listing(known, limit=20)}."
            + suggestion(str(metric), known)
        )
    return overall[overall["metric"] == metric]


def chance_of(record: Record, scores: pd.DataFrame) -> float | None:
    """Return the best UAR or accuracy of guessing, if it is the same for all of these scores."""
    metric = scores["metric"].iloc[0]
    key = list(KEY[:-2])
    recalls = record.scores[record.scores["metric"] == "recall"]
    both = scores[key].astype("str").merge(recalls[key].astype("str").assign(n=recalls["n"]))
    sizes = both.groupby(key, dropna=False)["n"]
    if metric not in ("uar", "accuracy") or sizes.ngroups < len(scores):
        return None
    chances = 1 / sizes.size() if metric == "uar" else sizes.max() / sizes.sum()
    return float(chances.iloc[0]) if chances.nunique() == 1 else None


def transfer_rates(record: Record, system: str | None, metric: str, pair: Names) -> pd.DataFrame:
    """Arrange one system's scores by the corpus that it was trained on and the one tested."""
    scores = record.scores[record.scores["condition"] == "none"]
    aligned = record.provenance.get("transfer") or record.provenance.get("domain")
    if pair is not None:
        scores = scores[scores["slice"] == _slice_of_pair(record, pair)]
    elif aligned:  # a ladder, whose two rungs across corpora each have classes of their own
        home_slice = "classes:shared" if record.provenance.get("transfer") else "classes:domain"
        scores = _on_shared_classes(scores, [c["name"] for c in aligned["corpora"]], home_slice)
    else:
        scores = scores[scores["trained_on"].notna() & scores["slice"].eq("all")]
    if scores.empty:
        raise InputError(
            "No system in this result was trained on one corpus and tested on another. Run the "
            "ladder with `transfer`."
        )
    if system is not None:
        scores = _of_systems(scores, system)
    only_value(scores, "system")
    scores = metric_scores(scores, metric, "across corpora")
    sources = scores["trained_on"].astype(object).fillna("(as given)")
    rates = scores.assign(trained_on=sources).pivot(
        index="trained_on", columns="corpus", values="value"
    )
    order = list(dict.fromkeys([*record.corpora, *scores["corpus"], *sources]))
    rates = rates.loc[[n for n in order if n in rates.index], [n for n in order if n in rates]]
    titles = corpus_titles(record)
    return rates.rename(index=titles, columns=titles)


def _slice_of_pair(record: Record, pair: Names) -> str:
    """Name the slice of a ladder's scores on all the classes that two corpora share."""
    wanted = set(known_names("corpus", pair, record.corpora))
    stored = record.provenance.get("transfer", {}).get("pairs", [])
    pairs = [[corpus["name"] for corpus in aligned["corpora"]] for aligned in stored]
    for names in pairs:
        if set(names) == wanted:
            return "classes:" + "+".join(names)
    raise InputError(
        f"This result has no scores on classes that only {' and '.join(sorted(wanted))} share. "
        f"The pairs that have some: {listing(map(tuple, pairs)) or 'none'}."
    )


def _on_shared_classes(scores: pd.DataFrame, corpora: list[str], home_slice: str) -> pd.DataFrame:
    """Keep a ladder's scores among these corpora. At home, a slice may mark the right ones."""
    home = corpora[0]
    sources = scores["trained_on"].astype("str").fillna(home)
    is_at_home = scores["corpus"].eq(home) & sources.eq(home)
    is_holdout = is_at_home & scores["trained_on"].isna()
    is_marked = is_at_home & scores["slice"].eq(home_slice)
    is_whole = scores["slice"].eq("all") & ~is_holdout
    is_among = scores["corpus"].isin(corpora) & sources.isin(corpora)
    return scores[is_among & (is_marked | is_whole)]


def _of_systems(scores: pd.DataFrame, system: Names) -> pd.DataFrame:
    names = known_names("system", system, scores["system"].unique())
    return scores[scores["system"].isin(names)]


def corpus_titles(record: Record) -> Mapping[str, str]:
    """Map corpora's names to their titles. Two copies of one corpus keep their names."""
    titles = {name: corpus["title"] for name, corpus in record.corpora.items()}
    counts = pd.Series(titles).value_counts()
    return {name: title for name, title in titles.items() if counts[title] == 1}


def noise_curves(record: Record, system: Names, metric: str, kind: Names) -> NoiseCurves:
    """Gather the scores under each condition that adds noise once, and on the same clips clean."""
    levels = {}
    for name in record.provenance.get("conditions", {}):
        if found := _noise_level(name):
            levels[name] = found
    if not levels:
        raise InputError(
            "This result has no scores under noise. Run the ladder with conditions such as "
            "noise:0, noise:10 and noise:20."
        )
    if kind is not None:
        kinds = known_names("kind of noise", kind, (noise for noise, _ in levels.values()))
        levels = {name: pair for name, pair in levels.items() if pair[0] in kinds}

    scores = record.scores
    noisy = metric_scores(scores[scores["condition"].isin(levels)], metric, "under noise")
    if system is not None:
        noisy = _of_systems(noisy, system)
    is_clean = scores["condition"].eq("none") & scores["trained_on"].isna() & scores["class"].isna()
    clean = scores[is_clean].set_index(["system", "corpus", "slice", "metric"])

    curves: NoiseCurves = {}
    for row in noisy.itertuples():
        noise, level = levels[row.condition]
        curve = curves.setdefault((row.system, noise), {})
        curve[level] = Point(row.value, row.low, row.high)
        same_clips = (row.system, row.corpus, row.slice, metric)
        for score in clean[clean.index.isin([same_clips])].itertuples():
            curve[CLEAN] = Point(score.value, score.low, score.high)
    return curves


def _noise_level(condition: str) -> tuple[str, float] | None:
    """Return a condition's kind of noise and its level, if exactly one of its steps adds noise.

    >>> _noise_level("babble:-5"), _noise_level("noise:10:cafe"), _noise_level("reverb")
    (('babble', -5.0), ('noise:cafe', 10.0), None)
    >>> _noise_level("noise:20+codec:opus:8k")
    ('noise+codec:opus:8', 20.0)
    """
    try:
        steps = parse_condition(condition).steps
    except InputError:  # a folder, once it has lost its path, may read as something else
        return None
    levels = [step.amount for step in steps if step.kind in _NOISES]
    if len(levels) != 1 or levels[0] is None:
        return None
    names = []
    for step in steps:
        amount = "" if step.kind in _NOISES or step.amount is None else f"{step.amount:g}"
        names.append(":".join(filter(None, [step.kind, step.codec, amount, step.folder])))
    return "+".join(names), levels[0]
