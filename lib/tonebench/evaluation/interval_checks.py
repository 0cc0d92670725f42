"""Why a run's intervals are missing, or wider than its number of speakers suggests."""

from collections.abc import Iterator

import pandas as pd

from tonebench.metrics import METRICS, uncertainty
from tonebench.records import Finding, Record
from tonebench.wording import count, listing

_FEW_GROUPS = 5  # with more effective groups, unequal sizes change an interval little


def interval_findings(record: Record) -> Iterator[Finding]:
    """Check the groups behind a whole run's scores."""
    if record.scores.empty:
        return
    if "speakers" in record.tables:
        yield from _check_speakers(record)
    if len(record.measures):
        yield from _check_measures(record)


def _check_speakers(record: Record) -> Iterator[Finding]:
    speakers = record.tables["speakers"]
    if "corpus" not in speakers:
        speakers = speakers.assign(corpus=record.provenance["corpus"]["name"])
    for corpus, rows in speakers.groupby("corpus", sort=False):
        sizes = rows.groupby("speaker")["clips"].max()
        yield from _unequal_groups(corpus, sizes, "speaker", "clips")


def _check_measures(record: Record) -> Iterator[Finding]:
    for corpus, measures in record.measures.groupby("corpus", sort=False):
        scores = record.scores[record.scores["corpus"] == corpus]
        unit = scores["grouped_by"].iloc[0]
        sizes = measures.drop_duplicates("id")["group"].value_counts()
        yield from _unequal_groups(corpus, sizes, unit, "items")
        if len(sizes) == 1:
            message = f"Only one {unit} is tested, so there is no interval and no comparison."
            yield Finding("no_interval", "warning", corpus, message)
        else:
            yield from _without_spread(corpus, scores, measures, unit)


def _unequal_groups(corpus: str, sizes: pd.Series, unit: str, noun: str) -> Iterator[Finding]:
    effective = float(uncertainty.effective_groups(sizes.to_numpy()))
    if effective < min(_FEW_GROUPS, len(sizes) / 2):
        message = (
            f"One {unit} has {sizes.max() / sizes.sum():.0%} of the test {noun}, and the "
            f"{count(len(sizes), unit)} count as about {effective:.1f} of equal size. The scores "
            "mostly describe the largest, and the intervals are wide for that reason."
        )
        yield Finding("unequal_groups", "warning", corpus, message)


def _without_spread(
    corpus: str, scores: pd.DataFrame, measures: pd.DataFrame, unit: str
) -> Iterator[Finding]:
    """Name the means that have no interval because their groups do not differ."""
    key = ["system", "metric"]
    group_means = measures.groupby([*key, "group"])["value"].mean().groupby(key)
    spreads = (group_means.max() - group_means.min()).rename("spread")
    bare = scores[scores["low"].isna()].join(spreads, on=key)
    alike = bare[bare["spread"] <= uncertainty.NO_SPREAD]
    if len(alike):
        names = [f"{row.system} ({METRICS[row.metric].title})" for row in alike.itertuples()]
        message = (
            f"There is no interval for {listing(dict.fromkeys(names), limit=3)}: no two {unit}s "
            "differ in that score, so nothing shows how much it varies."
        )
        yield Finding("no_interval", "info", corpus, message)
