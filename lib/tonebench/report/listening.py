"""Predictions as players, for listening in Jupyter."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from tonebench.corpora.corpus import span_of
from tonebench.errors import InputError
from tonebench.evaluation.mistakes import with_confidence
from tonebench.evaluation.own_columns import PREDICTION_COLUMNS, ClipFinder, has_audio
from tonebench.evaluation.predictions import TRUE
from tonebench.media.audio import SAMPLE_RATE, AudioError, read_audio, to_mp3
from tonebench.records import Record
from tonebench.report.formatting import percent
from tonebench.report.panels import Columns, Example, Item, Paragraph
from tonebench.report.parameters import as_int
from tonebench.wording import count, listing

MAX_PLAYED = 100  # each is embedded in the notebook
_PLAYED_SECONDS = 60
_SHOWN_COLUMNS = {"system": "System", "id": "Clip", "speaker": "Speaker", "text": "Text"}


def clips_to_play(record: Record, rows: pd.DataFrame, finder: ClipFinder, most: int) -> list[Item]:
    """Make a player for each of the first rows of predictions."""
    most = as_int("most", most)
    if not 1 <= most <= MAX_PLAYED:
        raise InputError(f"most must be from 1 to {MAX_PLAYED}, not {most}.")
    rows = _checked_rows(record, rows)
    if rows.empty:
        return [Paragraph("There are no mistakes to play.")]

    played = rows.head(most)
    if finder.given or not has_audio(played):
        played = finder.join(
            played.filter([*PREDICTION_COLUMNS, *_rating_columns(record)]), audio=True
        )
    items: list[Item] = [Columns([_player(row, record.targets) for _, row in played.iterrows()])]
    if len(played) < len(rows):
        items.append(f"These are the first {len(played)} of {count(len(rows), 'row')}.")
    return [*items, *_licence_notes(record, played)]


def _checked_rows(record: Record, rows: pd.DataFrame) -> pd.DataFrame:
    answers = _rating_columns(record) or ["label", "prediction"]
    if lacking := [column for column in ("system", "corpus", "id", *answers) if column not in rows]:
        raise InputError(
            f"These rows have no column {listing(lacking)}. Give whole rows of `mistakes` or "
            "`predictions`."
        )
    rows = rows.reset_index(drop=True)
    if record.targets:
        return rows
    # In a list of mistakes it is already worked out from the probabilities.
    stated = rows.get("confidence", pd.Series(index=rows.index, dtype=float))
    computed = with_confidence(record, rows.drop(columns="confidence", errors="ignore"))
    return rows.assign(confidence=stated.fillna(computed["confidence"]))


def _rating_columns(record: Record) -> list[str]:
    return [column for target in record.targets for column in (TRUE + target, target)]


def _player(row: pd.Series, targets: list[str]) -> Example:
    try:
        samples = read_audio(Path(row["path"]), span_of(row)).samples
    except AudioError as error:
        raise InputError(f"{row['path']} cannot be played: {error}.") from error
    known = row.dropna()
    lines = {title: str(known[name]) for name, title in _SHOWN_COLUMNS.items() if name in known}
    if known.get("condition", "none") != "none":
        lines["Condition"] = f"{row['condition']}. The clip plays as it was recorded."
    if len(samples) > _PLAYED_SECONDS * SAMPLE_RATE:
        lines["Played"] = f"the first {_PLAYED_SECONDS} s of {len(samples) / SAMPLE_RATE:,.0f} s"
    title = describe_ratings(row, targets) if targets else _title(known)
    return Example(title, lines, to_mp3(samples[: _PLAYED_SECONDS * SAMPLE_RATE]))


def describe_ratings(row: pd.Series, targets: list[str]) -> str:
    """Such as `arousal: rated 6.33, predicted 2.1`."""
    parts = [f"{t}: rated {row[TRUE + t]:.3g}, predicted {row[t]:.3g}" for t in targets]
    return "; ".join(parts)


def _title(known: pd.Series) -> str:
    title = f"Labelled {known['label'] or 'nothing'}" if "label" in known else "Unlabelled"
    if "prediction" not in known:
        return f"{title}, with no answer"
    title += f", predicted {known['prediction'] or 'nothing'}"
    if "confidence" in known:
        title += f" with {percent(known['confidence'])}% confidence"
    return title


def _licence_notes(record: Record, rows: pd.DataFrame) -> Iterator[str]:
    for name in rows["corpus"].unique():
        corpus = record.corpora.get(name, {})
        if corpus.get("licence"):
            yield (
                f"This output holds audio from {corpus['title']} ({corpus['credit']}), which may "
                f"be passed on only under its licence: {corpus['licence']}."
            )
