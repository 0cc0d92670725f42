"""Finding and reading the ratings in a table: one column for a target, or one for each rater."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from tonebench.corpora.corpus import VOTES, Corpus, votes_of
from tonebench.corpora.targets import (
    DEVIATION,
    RATERS,
    TARGET,
    USUAL_TARGETS,
    has_truth,
    ratings_of,
    spellings_of,
    target_key,
    targets_of,
    with_ratings,
)
from tonebench.errors import InputError
from tonebench.records import Finding
from tonebench.tables import Table, name_key
from tonebench.tables.text import to_numbers
from tonebench.wording import count, listing, suggestion

MAX_RATING = 1e12  # in size, so that squares add up
# The scales of the ratings that published corpora's readers offer.
PUBLISHED_SCALES = {"crema-d": (0, 100), "iemocap": (1, 5), "msp-podcast": (1, 7)}

_RATER_WORDS = ("rater", "annotator", "listener", "evaluator", "worker", "coder", "judge")
_RATER = "|".join(_RATER_WORDS)
# The clips or the predictions have columns of these names, so a target cannot.
_TAKEN_NAMES = {
    *("id", "path", "start", "end", "speaker", "dialogue", "split", "duration", "recording"),
    *("system", "corpus", "condition", "prediction", "confidence", "group", "status", "fold"),
    *("exposure", "slice", "trained_on", "scheme", "error", "distance", "channel", "reason"),
    *("audio_hash", "silent", "lossy", "clipped", "fingerprint", "problem", "render", "reply"),
}
_TAKEN_PREFIXES = ("p_", "true_", "baseline_", TARGET, VOTES)
_ABOUT_CLASSES = ("labels_read", "labels_doubtful")  # kinds of finding
_MARKS = (-9999, -999, -99, -9, -1, 99, 999, 9999)  # what people write for no rating


def usual_targets(table: Table) -> list[str]:
    """List those of arousal, valence and dominance that a table has columns for."""
    return [name for name in USUAL_TARGETS if _columns_of(table, name) or _raters_of(table, name)]


def read_ratings(
    table: Table, targets: Sequence[str], raters: Sequence[str] = ()
) -> tuple[pd.DataFrame, list[str]]:
    """Return a table's rows with these targets, and sentences on how they were read.

    A column of classes stays, as `emotion`. `raters` are the user's columns for a single target.
    """
    if raters and len(targets) > 1:
        raise InputError("raters names the columns of one target. Name others like arousal_1.")
    ratings = pd.DataFrame(index=table.rows.index)
    spreads = {}
    kept_as_text = {}
    notes = []
    for typed in targets:
        target = _name_for(typed)
        column = _find_column(table, typed)
        rater_columns = list(raters) or _raters_of(table, typed)
        if rater_columns:
            by_rater = pd.DataFrame({name: read_numbers(table, name) for name in rater_columns})
            by_rater = by_rater.set_axis(table.rows.index)
            ratings[target] = by_rater.mean(axis="columns")
            spreads[target + RATERS] = by_rater.count(axis="columns").astype(float)
            spreads[target + DEVIATION] = by_rater.std(axis="columns")
        if column:
            ratings[target] = read_numbers(table, column)
            if (header := table.headers.get(column, column)) != target:
                notes.append(f"{target} is its column {header}.")
        elif rater_columns:
            notes.append(f"{target} is the mean of {listing(rater_columns)}.")
        else:
            raise _no_column(table, typed)
        if target in table.rows and target != column:
            kept_as_text[f"{target}_as_written"] = table.rows[target]

    rows = table.rows.assign(**kept_as_text)
    if "label" in rows:
        rows = rows.assign(emotion=rows.get("emotion", rows["label"])).drop(columns="label")
    return with_ratings(rows, ratings).assign(**spreads), notes


def read_numbers(table: Table, column: str) -> np.ndarray:
    """Read a column of ratings. Unlike in other columns, yes, x and inf are no numbers."""
    numbers = table.numbers(column)
    cells = table.rows[column]
    is_word = np.isin(numbers, (0, 1))
    is_word[is_word] = ~cells[is_word].str.contains(r"\d").to_numpy()
    faulty = is_word | (np.abs(numbers) > MAX_RATING)
    if faulty.any():
        table.refuse(faulty, f"{cells[faulty].iloc[0]!r} under {column} is no rating.")
    return numbers


def _name_for(target: str) -> str:
    """Name a target after its column. A rated corpus has no `label`, so that one is `rating`."""
    if name_key(target) == "label":
        return "rating"
    if target in _TAKEN_NAMES or target.startswith(_TAKEN_PREFIXES):
        raise InputError(
            f"A target cannot be called {target!r}, since tonebench's own tables have such a "
            "column. Rename it."
        )
    return target


def _columns_of(table: Table, target: str) -> list[str]:
    """List the columns that may hold a target: of its name, of its other names, or of its mean."""
    names = spellings_of(target)
    means = [key for name in names for key in (f"mean{name}", f"{name}mean", f"{name}avg")]
    key_of = {column: name_key(table.headers.get(column, column)) for column in table.rows}
    for keys in ([name_key(target)], names, means):
        columns = [column for column, key in key_of.items() if key in keys]
        has_mean = keys is not means and not set(means).isdisjoint(key_of.values())
        if columns and not (has_mean and _holds_text(table, columns[0])):
            return columns
    return ["label"] if _name_for(target) == "rating" and "label" in table.rows else []


def _holds_text(table: Table, column: str) -> bool:
    _, is_text = to_numbers(table.rows[column].drop_duplicates())
    return bool(is_text.mean() > 0.5)


def _find_column(table: Table, target: str) -> str | None:
    columns = _columns_of(table, target)
    if target in columns:
        return target
    if not all(table.rows[column].equals(table.rows[columns[0]]) for column in columns):
        raise InputError(
            f"{table.source}: any of {listing(map(repr, columns))} could hold {target}. "
            "Name one with --target."
        )
    return columns[0] if columns else None


def _raters_of(table: Table, target: str) -> list[str]:
    """List columns such as arousal_1, arousal_rater_b or rater2_arousal, if there are several."""
    name = "|".join(map(re.escape, spellings_of(target)))
    rater = rf"(?:(?:{_RATER}|r)?\d+|(?:{_RATER})[a-z])"
    pattern = re.compile(rf"(?:{name}){rater}|{rater}(?:{name})")
    columns = [column for column in table.rows if pattern.fullmatch(name_key(column))]
    return columns if len(columns) > 1 else []


def _no_column(table: Table, target: str) -> InputError:
    headers = [table.headers.get(column, column) for column in table.rows]
    headers = [name for name in headers if not name.startswith((VOTES, TARGET))]
    return InputError(
        f"{table.source} has no ratings under {target!r}.{suggestion(target, headers)} "
        f"Its columns are: {listing(headers, limit=20)}."
    )


def rater_column(table: Table) -> str | None:
    """Find the column that names the rater, in a table with a row for each rater and clip."""
    names = [word + ending for word in _RATER_WORDS for ending in ("", " id", " name")]
    return next(iter(table.named(names)), None)


def average_rows(table: Table, rows: pd.DataFrame, rater: str) -> pd.DataFrame:
    """Give each row its clip's mean ratings, and drop the columns that differ between raters.

    The columns with a role, such as `speaker`, stay, so that a difference in them is noticed.
    """
    ratings = ratings_of(rows)
    answers = rows[["id", rater]].join(ratings).drop_duplicates()
    is_repeated = answers.duplicated(["id", rater], keep=False)
    faulty = is_repeated.reindex(rows.index, fill_value=False)
    table.refuse(faulty, "one rater gives this clip different ratings.")

    by_clip = answers.groupby("id")[list(ratings)]
    summary = pd.concat(
        [by_clip.count().astype(float).add_suffix(RATERS), by_clip.std().add_suffix(DEVIATION)],
        axis="columns",
    )
    means = by_clip.mean().reindex(rows["id"]).set_axis(rows.index)
    rows = with_ratings(rows, means).assign(**summary.reindex(rows["id"]).set_axis(rows.index))
    varying = rows.groupby("id").nunique().max() > 1
    dropped = [name for name in varying.index[varying] if name not in table.headers]
    return rows.drop(columns=dropped).drop_duplicates()


def drop_unrated(name: str, clips: pd.DataFrame) -> tuple[pd.DataFrame, list[Finding]]:
    """Leave out the clips without any rating, and report what is odd about the others."""
    is_rated = has_truth(clips)
    findings: list[Finding] = []
    for target, ratings in ratings_of(clips).items():
        if ratings.isna().all():
            raise InputError(f"{name} has no rating of {target} for any clip.")
        findings += _check_ratings(name, str(target), ratings[is_rated])
    if is_rated.all():
        return clips, findings
    ids = tuple(clips["id"][~is_rated])
    message = f"Left out {count(len(ids), 'clip')} without any rating: {listing(ids, limit=3)}."
    return clips[is_rated], [*findings, Finding("unrated_clips", "warning", name, message, ids)]


def _check_ratings(name: str, target: str, ratings: pd.Series) -> Iterator[Finding]:
    if lacking := int(ratings.isna().sum()):
        message = f"{target} is not rated for {count(lacking, 'clip')}, which count for the rest."
        yield Finding("ratings_missing", "info", name, message)
    if ratings.min() == ratings.max():
        message = f"Every {target} is {ratings.min():g}, so it has no correlation, and CCC is 0."
        yield Finding("constant_ratings", "warning", name, message)
        return
    for end in {ratings.min(), ratings.max()}.intersection(_MARKS):
        others = ratings[ratings != end]
        gap = (others - end).abs().min()
        width = others.max() - others.min()
        if width and (gap > width or (end < 0 and gap >= 2 and others.min() > 0)):
            message = (
                f"{target} is {end:g} for {count(int((ratings == end).sum()), 'clip')}, and else "
                f"from {others.min():g} to {others.max():g}. It is scored as a rating. If it means "
                "that there is none, leave those cells empty."
            )
            yield Finding("ratings_doubtful", "warning", name, message)


def rate_corpus(corpus: Corpus, targets: Sequence[str]) -> Corpus:
    """Return a loaded corpus with some of its columns as its targets."""
    if list(map(_name_for, targets)) == corpus.targets:
        return corpus
    clips = corpus.clips.drop(columns=[VOTES + name for name in votes_of(corpus.clips)])
    text = clips.astype("str").fillna("").set_axis(clips["id"].to_numpy())
    text = text.drop(columns=[TARGET + target for target in corpus.targets])
    rows, notes = read_ratings(Table(text, corpus.name, Path()), targets)
    rows = rows.set_axis(clips.index)
    unchanged = rows.select_dtypes("str").columns.intersection(clips.columns)
    clips, findings = drop_unrated(corpus.name, rows.assign(**clips[unchanged]))

    findings = [*(f for f in corpus.findings if f.kind not in _ABOUT_CLASSES), *findings]
    if notes:
        findings.append(Finding("ratings_read", "info", corpus.name, " ".join(notes)))
    return replace(
        corpus,
        clips=clips.reset_index(drop=True),
        findings=tuple(findings),
        multilabel=False,
        scales=_known_scales(corpus, targets_of(clips)),
    )


def _known_scales(corpus: Corpus, targets: Sequence[str]) -> dict[str, tuple[float, float]]:
    scales = {target: corpus.scales[target] for target in targets if target in corpus.scales}
    published = PUBLISHED_SCALES.get(corpus.entry.name) if corpus.entry else None
    for target in targets:
        if published and target_key(target) in (*USUAL_TARGETS, "intensity"):
            scales.setdefault(target, published)
    return scales
