"""What the rows of one system in a prediction file say, in the corpus's class names."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from tonebench.corpora import columns
from tonebench.corpora.annotations import describe_legend, label_sets, labels_from_flags
from tonebench.corpora.corpus import Corpus, check_class_count, relabel
from tonebench.corpora.legend import LEGEND_ADVICE
from tonebench.errors import InputError
from tonebench.evaluation import class_scores
from tonebench.evaluation.vocabulary import Vocabulary
from tonebench.labels import class_number, count_labels
from tonebench.records import Finding, Severity
from tonebench.tables import Table, map_distinct
from tonebench.tables.text import to_numbers
from tonebench.wording import count, listing

_FAILURES = {"missing": "missing", "unparsed": "unparsed"}
_FAILURES |= dict.fromkeys(("failed", "failure", "fail", "error", "timeout"), "failed")
_GRADES = ("correct", "right", "pass")  # beside these, "error" means a wrong answer


class Interpretation:
    """`rows` has prediction, status and the scores; `truth` the file's copy of the labels."""

    def __init__(
        self, table: Table, system: str, corpus: Corpus, gold: pd.Series, words: Vocabulary
    ) -> None:
        self._table, self._system, self._corpus, self._gold = table, system, corpus, gold
        self._words = words
        self.findings: list[Finding] = []
        self.provenance: dict[str, Any] = {}

        self.truth = self._read_truth()
        scores = self._read_scores()
        answers = self._read_answers(scores)
        self.classes = tuple(scores.columns)
        if corpus.multilabel:
            self.rows = self._several_labels(answers, scores)
        else:
            self.rows = self._one_label(answers, scores)
        if "status" in table.rows and not table.rows["status"].str.lower().isin(_GRADES).any():
            stated = map_distinct(table.rows["status"], lambda s: _FAILURES.get(s.casefold()))
            self.rows["status"] = stated.fillna(self.rows["status"])
        unanswered = self.rows["status"] != "ok"
        if unanswered.any():
            self.rows.loc[unanswered, self.rows.columns.drop("status")] = np.nan

    def _note(self, kind: str, severity: Severity, message: str) -> None:
        self.findings.append(
            Finding(kind, severity, self._corpus.name, f"{self._system} {message}")
        )

    def _note_numbering(self, labels: list[str]) -> None:
        if self._words.is_coded(labels) and "numbering" not in self.provenance:
            legend = self._words.legend
            by = describe_legend(legend) if legend else "the corpus's numbers"
            self.provenance["numbering"] = by
            self._note("legend", "info", f"was read by {by}.")

    def _read_scores(self) -> pd.DataFrame:
        table, words = self._table, self._words
        said = set(table.rows["prediction"].unique()) if "prediction" in table.rows else set()
        scores, headers = class_scores.read_class_scores(
            table, lambda name: words.is_class(name) or name in said, self._corpus.multilabel
        )
        if not headers:
            return scores
        written = Counter(list(scores.columns))
        if any(map(words.needs_legend, written)) and said and not words.legend:
            message = (
                f"has numbered scores ({listing(headers, 3)}), which need a legend: {LEGEND_ADVICE}"
            )
            self._note("scores_unused", "warning", message)
            return scores[[]]
        words.check(written)
        self._note_numbering(list(written))
        names = words.names(written)
        if len(set(names.values()) - {""}) < len(names):
            raise InputError(f"{table.source} has two columns for one class: {listing(headers)}.")
        self.provenance["score_columns"] = headers
        return scores.rename(columns=names)

    def _labels_in(self, column: str, checked: bool) -> pd.Series:
        cells, multilabel = self._table.rows[column], self._corpus.multilabel
        if multilabel or cells.str.startswith("[").any():
            cells = label_sets(cells, self._table.source, self._corpus.class_counts)[0]
        counts = count_labels(cells.value_counts(), multilabel)
        check_class_count(counts, f"{self._table.source}, under {self._header(column)},")
        if checked:
            self._words.check(counts)
            self._note_numbering(list(counts))
        return relabel(cells, self._words.names(counts), multilabel)

    def _header(self, column: str) -> str:
        return repr(self._table.headers.get(column, column))

    def _read_truth(self) -> pd.Series | None:
        table = self._table
        copies = ["truth"] if "truth" in table.rows else table.named(columns.TRUTH)
        if "prediction" in table.rows:
            answers = table.rows["prediction"]
            copies += [c for c in table.named(columns.LABEL) if not table.rows[c].equals(answers)]
        if not copies or table.rows[copies[0]].nunique() > 10 * len(self._gold.unique()):
            return None
        truth = self._labels_in(copies[0], checked=False)
        return None if any(map(self._words.needs_legend, truth.unique())) else truth

    def _read_answers(self, scores: pd.DataFrame) -> pd.Series | None:
        """None where the scores decide."""
        is_vague = "prediction" not in self._table.rows
        self._table = table = self._table.find("prediction", columns.LABEL)
        if scores.size and (
            "prediction" not in table.rows or table.rows["prediction"].eq("").all()
        ):
            return None
        table.require("prediction")
        answers = self._labels_in("prediction", checked=True)
        if is_vague and not self._holds_answers(answers, scores):
            message = (
                f"repeats the labels under {self._header('prediction')}, so its scores decide."
            )
            self._note("columns_read", "info", message)
            return None
        self.provenance["answer_column"] = table.headers["prediction"]
        return answers

    def _holds_answers(self, labels: pd.Series, scores: pd.DataFrame) -> bool:
        """A column called `label` holds the answers in some files, and the truth in others."""
        self._refuse_rivals(labels)
        header, is_gold = self._header("prediction"), labels.eq(self._gold.fillna("")).all()
        if scores.size and self._corpus.multilabel:
            return not is_gold
        if scores.size and (lower := class_scores.not_on_top(labels, scores)).any():
            self._table.refuse(
                lower & (not is_gold),
                f"{header} is not the class with the highest score, so it could hold answers or "
                f"true labels. Say which, with --column prediction={header} or truth={header}.",
            )
            return False
        if is_gold and not scores.size:
            message = f"equals the labels on every clip. Check that {header} holds its answers."
            self._note("same_as_labels", "warning", message)
        return True

    def _refuse_rivals(self, answers: pd.Series) -> None:
        """Beside a column of classes under an unusual name, `label` is as likely the truth."""
        table, rivals = self._table, []
        for name in table.rows.columns.difference(list(table.headers)):
            common = table.rows[name][:1000].value_counts()
            words = [cell for cell in common.index if not class_number(cell)]
            if 2 * common[list(filter(self._words.in_corpus, words))].sum() > common.sum():
                labels = self._labels_in(name, checked=False)
                if not labels.equals(answers) and not labels.eq(self._gold.fillna("")).all():
                    rivals.append(name)
        if rivals := [name for name in rivals if name not in table.named(columns.TRUTH)]:
            raise InputError(
                f"{table.source}: any of "
                f"{listing([self._header('prediction'), *map(repr, rivals)])} could hold the "
                f"answers. {table.advice('prediction')} For several systems, write prediction=A,B."
            )

    def _one_label(self, answers: pd.Series | None, scores: pd.DataFrame) -> pd.DataFrame:
        if answers is None:
            answers, ties = class_scores.top_class(scores)
            if ties:
                message = f"has a tie for the top score on {count(ties, 'clip')}; the class that "
                self._note("ties", "info", message + "comes first in the alphabet is its answer.")
        elif scores.size and (lower := int(class_scores.not_on_top(answers, scores).sum())):
            message = f"answers a class without its highest score on {count(lower, 'clip')}. "
            self._note("answers_and_scores", "warning", message + "The answers are scored.")
        rows = pd.DataFrame({"prediction": answers, "status": "ok"})
        rows["status"] = rows["status"].where(answers != "", "missing")
        if scores.columns.empty:
            return rows.assign(**self._confidence())
        if class_scores.are_probabilities(scores):
            if lacking := int((scores.iloc[:, 0].isna() & (answers != "")).sum()):
                message = f"has no whole set of probabilities for {count(lacking, 'answer')}, "
                self._note(
                    "not_probabilities", "warning", message + "which calibration leaves out."
                )
            return rows.join(scores.add_prefix("p_"))
        message = (
            "has scores that do not add up to 1 "
            f"({listing(self.provenance['score_columns'], 12)}), so its calibration is not "
            "measured. Convert logits to probabilities first."
        )
        self._note("not_probabilities", "warning", message)
        return rows

    def _confidence(self) -> dict[str, np.ndarray]:
        """The probability of the answer alone, which is enough for a reliability diagram."""
        table = self._table
        for name in (
            ["confidence"] if "confidence" in table.rows else table.named(columns.CONFIDENCE)[:1]
        ):
            numbers, other = to_numbers(table.rows[name])
            known = numbers[~np.isnan(numbers)]
            if not other.any() and np.all((known >= 0) & (known <= 1)) and np.any(known % 1):
                self.provenance["confidence_column"] = table.headers.get(name, name)
                return {"confidence": numbers}
            message = (
                f"has a column {self._header(name)} that is not a probability, and is not used."
            )
            self._note("not_probabilities", "info", message)
        return {}

    def _several_labels(self, answers: pd.Series | None, scores: pd.DataFrame) -> pd.DataFrame:
        """Where there are only scores, the prediction stays missing until thresholds are fitted."""
        rows = pd.DataFrame({"prediction": answers, "status": "ok"}, scores.index, dtype="str")
        values = scores.to_numpy()
        if answers is None:
            rows["status"] = rows["status"].where(~np.isnan(values[:, 0]), "missing")
        if values.size and np.isin(values, (0, 1)).all():
            ticked = labels_from_flags(values == 1, list(scores.columns))
            return rows.assign(prediction=ticked) if answers is None else rows
        if values.size and answers is not None:
            message = (
                "gives both labels and scores. Its labels are scored, and no threshold is fitted."
            )
            self._note("columns_read", "info", message)
        return rows.join(scores.add_prefix("p_"))
