"""The aggregates behind the figures of predicted ratings. None holds a single clip's values."""

import numpy as np
import pandas as pd

from tonebench.corpora.targets import target_key
from tonebench.evaluation.predictions import BASELINE, TRUE, rated_targets
from tonebench.evaluation.rating_checks import answered_pairs, scale_fault
from tonebench.metrics import ratings

RATED = "(ratings)"  # in place of a system, in the table `plane`

_BINS = 20  # along each axis of a figure


def rating_tables(predictions: pd.DataFrame, by_speaker: bool) -> dict[str, pd.DataFrame]:
    """Count the tables `ratings`, `scale_faults`, `baselines`, `speakers` and `plane`."""
    cells = []
    faults = []
    speakers = []
    for system, rows in predictions.groupby("system", sort=False):
        for target in rated_targets(rows):
            key = {"system": system, "class": target}
            y_true, y_pred = answered_pairs(rows, target)
            cells.append(_count_cells(rated=y_true, predicted=y_pred).assign(**key))
            if fault := scale_fault(y_true, y_pred):
                faults.append(key | {"kind": fault})
            if by_speaker:
                speakers.append(_speaker_errors(rows, target).assign(**key))
    tables = {
        "ratings": pd.concat(cells, ignore_index=True),
        "scale_faults": pd.DataFrame(faults),
        "baselines": _baselines(predictions),
        "speakers": pd.concat(speakers, ignore_index=True) if speakers else pd.DataFrame(),
        "plane": _plane(predictions),
    }
    return {name: table for name, table in tables.items() if len(table)}


def _count_cells(**axes: np.ndarray) -> pd.DataFrame:
    """Count the clips in a grid over two sets of values, and name each cell by its centre."""
    x, y = axes.values()
    counts, *edges = np.histogram2d(x, y, bins=_BINS)
    table = {}
    for name, own_edges, filled in zip(axes, edges, np.nonzero(counts), strict=True):
        table[name] = (own_edges[filled] + own_edges[filled + 1]) / 2
    return pd.DataFrame(table).assign(clips=counts[counts > 0].astype(int))


def _speaker_errors(rows: pd.DataFrame, target: str) -> pd.DataFrame:
    errors = rows[target] - rows[TRUE + target]
    table = pd.DataFrame({"speaker": rows["group"], "error": errors, "size": errors.abs()}).dropna()
    by_speaker = table.groupby("speaker")
    means = by_speaker.agg(clips=("error", "size"), bias=("error", "mean"), mae=("size", "mean"))
    return means.reset_index()


def _baselines(predictions: pd.DataFrame) -> pd.DataFrame:
    """Score always answering the training mean, or where none is known, that of the test clips."""
    table = []
    for target in rated_targets(predictions):
        rows = predictions.reindex(columns=["system", TRUE + target, BASELINE + target])
        rows = rows.dropna(subset=TRUE + target)
        if rows.empty:
            continue
        has_mean = rows[BASELINE + target].notna()
        rows = rows[rows["system"] == rows["system"][has_mean.idxmax()]]
        y_true = rows[TRUE + target].to_numpy(float)
        y_pred = rows[BASELINE + target].fillna(y_true.mean()).to_numpy(float)
        errors = y_pred - y_true
        moments = [term.sum() for term in ratings.moments(y_true, y_pred)]
        table.append(
            {
                "class": target,
                "mean_of": "training" if has_mean.any() else "test",
                "ccc": float(ratings.ccc(np.array(moments))),
                "mae": np.abs(errors).mean(),
                "rmse": np.sqrt(np.square(errors).mean()),
            }
        )
    return pd.DataFrame(table)


def _plane(predictions: pd.DataFrame) -> pd.DataFrame:
    """Count the clips over valence and arousal: as they were rated, and by each system."""
    names = {target_key(target): target for target in rated_targets(predictions)}
    if not {"arousal", "valence"} <= names.keys():
        return pd.DataFrame()
    columns = [names["valence"], names["arousal"]]
    systems = dict(list(predictions.groupby("system", sort=False)))
    points = {RATED: next(iter(systems.values()))[[TRUE + column for column in columns]]}
    points |= {system: rows[columns] for system, rows in systems.items()}
    tables = []
    for system, values in points.items():
        valence, arousal = values.dropna().to_numpy(float).T
        tables.append(_count_cells(valence=valence, arousal=arousal).assign(system=system))
    return pd.concat(tables, ignore_index=True)
