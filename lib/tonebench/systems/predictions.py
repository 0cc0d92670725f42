"""From a system's answers to rows of the predictions table, in the corpus's class names."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from tonebench.corpora.audit import Audit
from tonebench.corpora.corpus import check_class_count, groups_of, merge_columns
from tonebench.corpora.folds import Fold
from tonebench.errors import InputError
from tonebench.labels import class_key, class_names, class_number, is_known
from tonebench.metrics.outcomes import probability_columns
from tonebench.progress import Bar
from tonebench.systems.pretrained import LEGEND
from tonebench.systems.system import Predictor, System
from tonebench.tables import map_distinct
from tonebench.wording import listing


@dataclass(frozen=True, eq=False, repr=False)
class Fitted:
    """A system as it stands for one fold."""

    system: System
    trained: Predictor
    fold: str
    train: pd.DataFrame
    test: pd.DataFrame

    def predict(self, checked: Audit, clips: pd.DataFrame | None = None) -> pd.DataFrame:
        """For the fold's test clips, or for other clips of the audited corpus."""
        clips = self.test if clips is None else clips
        return self._rows(self.trained.predict(clips.drop(columns="label")), checked, clips)

    def held_out(self, checked: Audit) -> pd.DataFrame:
        """Out-of-fold predictions for training clips, on which thresholds may be tuned."""
        answers = self.trained.predict_held_out()
        return self._rows(answers, checked, self.train.loc[answers.index])

    def _rows(self, answers: pd.DataFrame, checked: Audit, clips: pd.DataFrame) -> pd.DataFrame:
        system, classes = self.system, sorted({*self.train["label"], *checked.corpus.class_counts})
        said, probabilities = _respelt(answers, classes, system.name, checked.corpus.name)
        own = {"fold": self.fold} if system.learns else {"exposure": system.exposure(checked)}
        rows = {
            "system": system.name,
            "corpus": checked.corpus.name,
            "id": clips["id"],
            "condition": "none",
            "label": clips["label"],
            "prediction": said,
            "group": groups_of(clips),
            "status": answers["status"],
        }
        return (
            pd.DataFrame(rows | own)
            .join(answers.filter(["reply"]))
            .join(probabilities.add_prefix("p_"))
        )


def fit_folds(
    system: System, clips: pd.DataFrame, folds: Sequence[Fold], seed: int
) -> list[Fitted]:
    """The system is left prepared for the folds' test clips."""
    sides = [(clips[clips["id"].isin(f.train)], clips[clips["id"].isin(f.test)]) for f in folds]
    needed = set().union(*(f.test | f.train if system.learns else f.test for f in folds))
    system.prepare(clips[clips["id"].isin(needed)].drop(columns="label"))
    rounds = Bar(list(zip(folds, sides, strict=True)), desc=f"{system.name} folds", delay=1)
    return [
        Fitted(system, system.fit(train, seed), fold.name, train, test)
        for fold, (train, test) in rounds
    ]


def stacked(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """One table of predictions, with the probabilities last."""
    rows = pd.concat(tables, ignore_index=True)
    probabilities = sorted(rows.filter(regex="^p_").columns)
    return rows[[*rows.columns.drop(probabilities), *probabilities]]


def _respelt(
    answers: pd.DataFrame, classes: list[str], system: str, corpus: str
) -> tuple[pd.Series, pd.DataFrame]:
    """An answer that is none of the classes keeps its name, and is wrong."""
    columns = probability_columns(answers)
    words = Counter(dict.fromkeys(columns, 0) | answers["prediction"].value_counts().to_dict())
    check_class_count(words, system)
    ours, usual = {class_key(name): name for name in classes}, class_names(words)
    names = {word: ours.get(class_key(word), usual[word]) for word in words}
    if words and not any(name in classes or is_known(name) for name in names.values()):
        advice = LEGEND if any(map(class_number, words)) else "Use the same names on both sides."
        raise InputError(
            f"None of the answers of {system} ({listing(sorted(words))}) is a class of {corpus} "
            f"({listing(classes)}). {advice}"
        )
    given = answers[list(columns.values())].set_axis(list(columns), axis="columns")
    probabilities = merge_columns(given.fillna(0), names)
    if columns:
        probabilities = probabilities.reindex(
            columns=sorted({*classes, *probabilities}), fill_value=0.0
        ).where(given.notna().any(axis="columns"), axis="index")
    return map_distinct(answers["prediction"], names.__getitem__), probabilities
