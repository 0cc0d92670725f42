"""Which of the runs' systems were tested on the same clips, and the paired tests between them."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

import pandas as pd

from tonebench.evaluation.comparison import compare_predictions
from tonebench.evaluation.predictions import classes_of, without_probabilities
from tonebench.evaluation.scorer import Scorer
from tonebench.metrics import METRICS
from tonebench.metrics.classification import headline_metrics
from tonebench.protocols.comparison.naming import Run
from tonebench.protocols.leaderboard.scores import rank_systems
from tonebench.records import Json, Record, comparison_table, score_table

_CLIP = ["id", "label", "group"]


class Obstacle(Enum):
    """Why a system can be paired with no other."""

    NO_ROWS = auto()  # its run keeps no predictions for this score
    OTHER_SCORE = auto()  # its predictions do not give the score that was saved
    UNRANKED = auto()  # its own leaderboard found that it was run on other clips


class Setting(NamedTuple):
    """What was tested. `trained_on` is set only where it tells one system's scores apart."""

    corpus: str
    condition: str
    trained_on: str | None


@dataclass(frozen=True, eq=False)
class Entry:
    """A system of one run in one setting, with the score that ranks it and its predictions."""

    run: Run
    score: Json
    setting: Setting
    rows: pd.DataFrame  # its labelled clips, in the order of their ids
    multilabel: bool
    scheme: str
    obstacle: Obstacle | None = None

    @property
    def system(self) -> str:
        return str(self.score["system"])


def corpus_part(record: Record, corpus: str) -> Json:
    """Return a run's provenance for one corpus: its `corpus`, `scheme` and `systems`."""
    whole = record.provenance
    own = whole.get("corpora", {}).get(corpus, {})
    return {
        "corpus": record.corpora.get(corpus, {}),
        "scheme": own.get("scheme") or whole.get("scheme"),
        "systems": whole.get("systems", {}) | own.get("systems", {}),
    }


def grades_replies(record: Record) -> bool:
    return "items" in record.provenance.get("corpus", {})


def list_entries(runs: Sequence[Run]) -> list[Entry]:
    """List every overall score of a classifier, with the predictions behind it."""
    entries = [entry for run in runs for entry in _entries_of(run)]

    # A system trained elsewhere is set against one trained here, unless a run has it both ways.
    seen = set()
    has_several = set()
    for entry in entries:
        tested = entry.setting._replace(trained_on=None)
        if (entry.system, tested) in seen:
            has_several.add(tested)
        seen.add((entry.system, tested))
    for index, entry in enumerate(entries):
        tested = entry.setting._replace(trained_on=None)
        if tested not in has_several:
            entries[index] = replace(entry, setting=tested)
    return entries


def _entries_of(run: Run) -> Iterator[Entry]:
    record = run.record
    if grades_replies(record):
        return
    rows_of = _rows_by_key(record.predictions)
    scores = record.scores[record.scores["slice"].eq("all") & record.scores["class"].isna()]
    for corpus, on_corpus in scores.groupby("corpus", sort=False):
        part = corpus_part(record, str(corpus))
        multilabel = part["corpus"].get("task") == "multilabel"
        main_scores = on_corpus[on_corpus["metric"] == headline_metrics(multilabel)[0]]
        for score in main_scores.to_dict("records"):
            trained_on = score["trained_on"] if pd.notna(score["trained_on"]) else None
            setting = Setting(str(corpus), score["condition"], trained_on)
            rows = rows_of.get((score["system"], setting), pd.DataFrame())
            entry = Entry(run, score, setting, rows, multilabel, _scheme(record, part, rows))
            yield replace(entry, obstacle=_obstacle(entry))


def _rows_by_key(predictions: pd.DataFrame) -> dict[tuple[str, Setting], pd.DataFrame]:
    if predictions.empty:
        return {}
    rows = without_probabilities(predictions).dropna(subset="label")
    if "slice" in rows:
        rows = rows[rows["slice"].isna() | rows["slice"].eq("all")]
    rows = rows.astype(dict.fromkeys(_CLIP, "str")).sort_values("id", ignore_index=True)
    key = rows.reindex(columns=["system", *Setting._fields]).astype("str").fillna("")
    tables = {}
    for (system, corpus, condition, trained_on), part in rows.groupby([key[n] for n in key]):
        setting = Setting(corpus, condition, trained_on or None)
        tables[system, setting] = part.reset_index(drop=True)
    return tables


def _scheme(record: Record, part: Json, rows: pd.DataFrame) -> str:
    if "scheme" in rows and rows["scheme"].notna().any():
        return str(rows["scheme"].dropna().iloc[0])
    if record.benchmark == "comparison":  # whose runs may each have had another
        return "own"
    return str((part["scheme"] or {}).get("name") or record.parameters.get("scheme") or "own")


def _obstacle(entry: Entry) -> Obstacle | None:
    if entry.rows.empty:
        return Obstacle.NO_ROWS
    record = entry.run.record
    if record.benchmark == "leaderboard":
        ranks = record.tables["ranks"].reindex(columns=["corpus", "system"])
        if not ranks.eq([entry.setting.corpus, entry.system]).all(axis="columns").any():
            return Obstacle.UNRANKED
    classes = classes_of(entry.rows, entry.multilabel)
    tallies = Scorer(entry.rows, classes, multilabel=entry.multilabel).tallies
    value = float(METRICS[entry.score["metric"]](tallies.sum(axis=0)))
    is_same = math.isclose(value, entry.score["value"], abs_tol=1e-9)
    return None if is_same and len(entry.rows) == entry.score["n"] else Obstacle.OTHER_SCORE


def clips_hash(entry: Entry) -> str:
    """Hash the ids, labels and groups of an entry's clips."""
    by_row = pd.util.hash_pandas_object(entry.rows[_CLIP], index=False)
    return hashlib.sha256(by_row.to_numpy().tobytes()).hexdigest()


def group_by_clips(entries: Sequence[Entry]) -> list[list[Entry]]:
    """Group the entries that have the same setting, scheme, ids, labels and groups."""
    groups: dict[tuple[Setting, str, bool, str], list[Entry]] = {}
    for entry in entries:
        if entry.obstacle is None:
            key = (entry.setting, entry.scheme, entry.multilabel, clips_hash(entry))
            groups.setdefault(key, []).append(entry)
    return list(groups.values())


def compare_group(group: Sequence[Entry]) -> pd.DataFrame:
    """Test every pair of a group, corrected for their number. Each system keeps its own folds."""
    predictions = pd.concat([entry.rows for entry in group], ignore_index=True)
    comparisons = compare_predictions(predictions, group[0].multilabel).to_dict("records")
    trained_on = {entry.system: _or_none(entry.score["trained_on"]) for entry in group}
    for row in comparisons:
        other = trained_on[row["versus"]["system"]]
        if other != trained_on[row["system"]]:
            row["versus"] = row["versus"] | {"trained_on": other}
    return comparison_table(comparisons)


def rank_group(group: Sequence[Entry], comparisons: pd.DataFrame) -> pd.DataFrame:
    """Rank a group as a leaderboard would."""
    scores = score_table(entry.score for entry in group)
    pairs = comparisons[comparisons["metric"] == group[0].score["metric"]]
    return rank_systems(scores, pairs).join(scores[["condition", "trained_on"]])


def _or_none(value: object) -> str | None:
    return value if isinstance(value, str) else None
