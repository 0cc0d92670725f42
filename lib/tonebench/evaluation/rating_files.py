"""Read the ratings that one system's rows of a prediction file give."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from tonebench.corpora.corpus import Corpus
from tonebench.corpora.rating_columns import read_numbers
from tonebench.corpora.targets import spellings_of
from tonebench.errors import InputError
from tonebench.evaluation.prediction_columns import stated_failures
from tonebench.records import Finding, Json
from tonebench.tables import Table, name_key
from tonebench.tables.text import to_numbers
from tonebench.wording import count, listing

_PREDICTED = "predicted|predictions?|preds?|ypred|hat|hyp|output|estimated?|model|score"
_TRUE = "true|ytrue|truth|gold|gt|actual|label|target|ref|reference"
_TOLERANCE = 0.01  # of the ratings' standard deviation, since a copy may have been rounded


class RatingReader:
    """Works out which column holds a system's answers for each target, and reads them.

    `clips` is the corpus's clip for each row of the table. `read` fills in `findings` and
    `provenance`.
    """

    classes: tuple[str, ...] = ()

    def __init__(self, table: Table, system: str, corpus: Corpus, clips: pd.DataFrame) -> None:
        self._table = table
        self._system = system
        self._corpus = corpus
        self._clips = clips
        self.findings: list[Finding] = []
        self.provenance: Json = {"answer_columns": {}}

    def read(self) -> pd.DataFrame:
        """Return a column for each target, and `status`, which is `ok` if all have an answer."""
        table = self._table
        answers = pd.DataFrame(index=table.rows.index)
        for target in self._corpus.targets:
            column = self._find_answers(target)
            answers[target] = read_numbers(table, column)
            header = table.headers.get(column, column)
            if answers[target].isna().all():
                raise InputError(f"{table.source} holds no answer under {header!r}.")
            self.provenance["answer_columns"][target] = header
            self.findings += self._check_against_ratings(target, column, answers[target])

        status = pd.Series(np.where(answers.notna().all(axis=1), "ok", "missing"), answers.index)
        failures = stated_failures(table)
        if failures is not None:
            status = failures.fillna(status)
            answers[failures.notna() & failures.ne("missing")] = np.nan
        return answers.assign(status=status.astype("str"))

    def _matching(self, target: str, affixes: str) -> list[str]:
        """List the columns that have a target's name with one of the affixes, or with none."""
        name = "|".join(map(re.escape, spellings_of(target)))
        pattern = re.compile(f"(?:{affixes})(?:{name})|(?:{name})(?:{affixes})")
        return [column for column in self._table.rows if pattern.fullmatch(name_key(column))]

    def _find_answers(self, target: str) -> str:
        """Beside a column such as pred_arousal, one with the bare name is the true rating."""
        table = self._table
        if target in table.headers:  # the user has named it
            return target
        choices = [self._matching(target, _PREDICTED), self._matching(target, "")]
        if len(self._corpus.targets) == 1 and "prediction" in table.rows:
            _, is_text = to_numbers(table.rows["prediction"][:1000])
            choices.insert(1 if is_text.mean() < 0.5 else 2, ["prediction"])
        columns = next(filter(None, choices), [])
        if not columns:
            headers = listing((table.headers.get(name, name) for name in table.rows), limit=12)
            raise InputError(
                f"{table.source} has no column for {target}. Its columns are: {headers}. "
                f"{table.advice(target)} To score fewer ratings, name them with --target."
            )
        if not all(table.rows[name].equals(table.rows[columns[0]]) for name in columns):
            raise InputError(
                f"{table.source}: any of {listing(map(repr, columns))} could hold its {target}. "
                + table.advice(target)
            )
        return columns[0]

    def _check_against_ratings(
        self, target: str, column: str, answers: pd.Series
    ) -> Iterator[Finding]:
        """Report answers that are the ratings, and a copy of the ratings that differs from them."""
        corpus = self._corpus.name
        ratings = self._clips[target]
        tolerance = _TOLERANCE * np.nan_to_num(ratings.std())
        if (answers - ratings).abs().max() <= tolerance:
            message = (
                f"{self._system} equals the {target} ratings on every clip. Check that "
                f"{self._table.headers.get(column, column)!r} holds its answers."
            )
            yield Finding("same_as_labels", "warning", corpus, message)

        for copy in [name for name in self._matching(target, _TRUE) if name != column][:1]:
            copied, _ = to_numbers(self._table.rows[copy])
            if ids := tuple(self._clips["id"][(ratings - copied).abs() > tolerance]):
                message = (
                    f"{self._system} carries the true {target} too, and it differs from the "
                    f"corpus's on {len(ids):,} of {count(len(ratings), 'clip')} "
                    f"({listing(ids, limit=3)}). The corpus's is used. Check that the ids mean the "
                    "same clips."
                )
                yield Finding("labels_differ", "warning", corpus, message, ids)
