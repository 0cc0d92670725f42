"""Read what one system's rows of a prediction file say, in the corpus's class names."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from tonebench.corpora import columns
from tonebench.corpora.annotations import describe_legend, labels_from_flags
from tonebench.corpora.corpus import Corpus, check_class_count, relabel, votes_of
from tonebench.corpora.label_cells import label_sets
from tonebench.corpora.legend import LEGEND_ADVICE, NO_ANSWER, ORUK, Legend
from tonebench.corpora.notations import ClassMatcher, letter_codes, names_an_emotion, without_sex
from tonebench.corpora.targets import is_usual_target
from tonebench.errors import InputError
from tonebench.evaluation import class_scores
from tonebench.evaluation.free_text import is_reply, read_reply
from tonebench.labels import class_key, class_names, class_number, count_labels
from tonebench.records import Finding, Json, Severity
from tonebench.tables import Table, map_distinct
from tonebench.tables.text import to_numbers
from tonebench.wording import count, listing

# What a file's `status` column may say of a row without a prediction, and the status it gets.
_FAILURES = {"missing": "missing", "unparsed": "unparsed"}
_FAILURES |= dict.fromkeys(
    ("failed", "failure", "fail", "error", "timeout", "unreadable"), "failed"
)
_GRADES = ("correct", "right", "pass")  # beside these, "error" means a wrong answer


def stated_failures(table: Table) -> pd.Series | None:
    """Return the status of each row that a `status` column says has no answer, and else NaN."""
    status = table.rows.get("status")
    if status is None or status.str.lower().isin(_GRADES).any():
        return None
    return map_distinct(status, lambda text: _FAILURES.get(text.casefold()))


class Vocabulary:
    """Translates a file's words or numbers for the classes into the corpus's."""

    def __init__(
        self, table: Table, corpus: Corpus, legend: Legend, scheme_classes: Iterable[str]
    ) -> None:
        self.corpus = corpus
        self.corpus_is_numbered = all(map(class_number, corpus.class_counts))
        # A system may also answer in the scheme's classes, or in those that only have votes.
        classes = [*scheme_classes, *corpus.class_counts, *votes_of(corpus.clips[:0])]
        self._matcher = ClassMatcher(classes, letter_codes(corpus))
        self.legend = legend or corpus.legend
        if not self.legend and table.kind != "table" and not self.corpus_is_numbered:
            self.legend = ORUK  # a bare list of numbers is in oruk-bench's format

    def in_corpus(self, label: str) -> bool:
        return self._matcher.find(self.legend.name(label)) is not None

    def words(self) -> list[str]:
        """List the names by which a reply may give a class."""
        meanings = dict.fromkeys(map(without_sex, self._matcher.meanings.values()))
        return [word for word in meanings if len(word) > 1 and not class_number(word)]

    def is_class(self, label: str) -> bool:
        """Tell whether a label is a class of the corpus, a known emotion or a number."""
        is_emotion = names_an_emotion(self.legend.name(label))
        return self.in_corpus(label) or is_emotion or bool(class_number(label))

    def needs_legend(self, label: str) -> bool:
        return bool(class_number(self.legend.name(label))) and not self.corpus_is_numbered

    def translate(self, counts: Counter[str]) -> dict[str, str]:
        """Map each label to the corpus's spelling, else the usual one. -1, no answer, gets ""."""
        usual = class_names({self.legend.name(label): times for label, times in counts.items()})
        names = {}
        for label in counts:
            name = self.legend.name(label)
            otherwise = "" if class_key(name) == NO_ANSWER else usual[name]
            names[label] = self._matcher.find(name) or otherwise
        return names

    def check(self, counts: Counter[str], source: str) -> None:
        """Refuse answers that would all be wrong only because their meaning is unknown."""
        corpus = self.corpus.name
        labels = [label for label in counts if label and class_key(label) != NO_ANSWER]
        if not labels:
            raise InputError(f"{source} holds no answer for any clip of {corpus}.")
        self.legend.check(labels, source)

        predicted = listing(sorted(labels))
        classes = listing(sorted(self.corpus.class_counts))
        unexplained = sum(counts[label] for label in labels if self.needs_legend(label))
        if 2 * unexplained > sum(counts[label] for label in labels):
            raise InputError(
                f"{source} gives class numbers ({predicted}), and nothing says which class each "
                f"is. Give the legend, {LEGEND_ADVICE}"
            )
        has_emotion = any(map(names_an_emotion, labels)) and not self.corpus_is_numbered
        if not has_emotion and not any(map(self.in_corpus, labels)):
            raise InputError(
                f"None of the answers in {source} ({predicted}) is a class of {corpus} "
                f"({classes}). Translate either side with --legend CODE=CLASS,... or, if the wrong "
                "column was read, name the right one with --column or --corpus-column."
            )
        if self.corpus_is_numbered and all(map(class_number, labels)):
            true_numbers = {int(class_key(label)) for label in self.corpus.class_counts}
            for shift in (-1, 1):
                if {int(class_key(label)) + shift for label in labels} == true_numbers:
                    raise InputError(
                        f"{source} numbers its classes {predicted}, and {corpus} numbers them "
                        f"{classes}. One seems to count from 0 and the other from 1. "
                        "Number them alike."
                    )


class ColumnReader:
    """Works out which columns hold one system's predictions and scores, and reads them.

    `y_true` is the corpus's label for each row of the table. `read` fills in `findings`,
    `provenance` and `classes`, which lists the classes that have a column of scores.
    """

    def __init__(
        self, table: Table, system: str, y_true: pd.Series, vocabulary: Vocabulary
    ) -> None:
        self._table = table
        self._system = system
        self._y_true = y_true
        self._vocabulary = vocabulary
        self._corpus = vocabulary.corpus
        self.findings: list[Finding] = []
        self.provenance: Json = {}
        self.classes: tuple[str, ...] = ()
        self._is_unparsed = pd.Series(False, table.rows.index)

    def read(self) -> pd.DataFrame:
        """Return `prediction` and `status`, and any `confidence`, `p_<class>` and `truth`."""
        truth = self._read_truth()
        scores = self._read_scores()
        predicted = self._read_predictions(scores)
        self.classes = tuple(scores.columns)
        if self._corpus.multilabel:
            rows = self._multilabel_rows(predicted, scores)
        else:
            rows = self._single_label_rows(predicted, scores)

        if self._is_unparsed.any():
            rows["status"] = rows["status"].mask(self._is_unparsed, "unparsed")
        failures = stated_failures(self._table)
        if failures is not None:
            rows["status"] = failures.fillna(rows["status"])
        unanswered = rows["status"] != "ok"
        if unanswered.any():
            rows.loc[unanswered, rows.columns.drop("status")] = np.nan
        return rows if truth is None else rows.assign(truth=truth)

    def _report(self, kind: str, severity: Severity, text: str) -> None:
        """Add a finding, whose message is the system's name and then the text."""
        self.findings.append(Finding(kind, severity, self._corpus.name, f"{self._system} {text}"))

    def _header(self, column: str) -> str:
        """Quote a column's name as the file has it."""
        return repr(self._table.headers.get(column, column))

    def _check_labels(self, counts: Counter[str]) -> None:
        """Refuse labels of unknown meaning, and report a numbering, as it could be a wrong one."""
        self._vocabulary.check(counts, self._table.source)
        legend = self._vocabulary.legend
        pairs = [
            f"{label} as {name}"
            for label, name in sorted(self._vocabulary.translate(counts).items())
            if name and class_key(legend.name(label)) != class_key(name)
        ]
        if pairs:
            text = f"writes classes in another way, and was read so: {listing(pairs, limit=12)}. "
            self._report("classes_matched", "info", text + "To read them otherwise, give --legend.")
        is_numbered = self._vocabulary.corpus_is_numbered or legend.covers(counts)
        if is_numbered and "numbering" not in self.provenance:
            numbering = describe_legend(legend) if legend else "the corpus's numbers"
            self.provenance["numbering"] = numbering
            self._report("legend", "info", f"was read by {numbering}.")

    def _read_labels(self, column: str, check: bool = False) -> pd.Series:
        """Return a column of labels, or of sets of labels, in the corpus's spelling."""
        cells = self._table.rows[column]
        multilabel = self._corpus.multilabel
        if multilabel or cells.str.startswith("[").any():
            cells = label_sets(cells, self._table.source, self._corpus.class_counts)[0]
        counts = count_labels(cells.value_counts(), multilabel)
        check_class_count(counts, f"{self._table.source}, under {self._header(column)},")
        if check:
            self._check_labels(counts)
        return relabel(cells, self._vocabulary.translate(counts), multilabel)

    def _read_truth(self) -> pd.Series | None:
        """Return the file's copy of the true labels, if it has one that can be understood."""
        rows = self._table.rows
        candidates = ["truth"] if "truth" in rows else self._table.named(columns.TRUTH)
        if "prediction" in rows:
            for name in self._table.named(columns.LABEL):
                if not rows[name].equals(rows["prediction"]):
                    candidates.append(name)
        if not candidates or rows[candidates[0]].nunique() > 10 * len(self._y_true.unique()):
            return None
        truth = self._read_labels(candidates[0])
        return None if any(map(self._vocabulary.needs_legend, truth.unique())) else truth

    def _read_scores(self) -> pd.DataFrame:
        """Return a column for each class that has scores, under the corpus's name for it."""
        table = self._table
        vocabulary = self._vocabulary
        predicted = set(table.rows["prediction"].unique()) if "prediction" in table.rows else set()
        scores, headers = class_scores.read_class_scores(
            table,
            lambda name: vocabulary.is_class(name) or name in predicted,
            self._corpus.multilabel,
        )
        if not headers:
            return scores
        labels = Counter(list(scores.columns))
        if predicted and not vocabulary.legend and any(map(vocabulary.needs_legend, labels)):
            text = f"has numbered scores ({listing(headers, 3)}), which need a legend: "
            self._report("scores_unused", "warning", text + LEGEND_ADVICE)
            return scores[[]]
        self._check_labels(labels)
        names = vocabulary.translate(labels)
        if len(set(names.values()) - {""}) < len(names):
            raise InputError(f"{table.source} has two columns for one class: {listing(headers)}.")
        self.provenance["score_columns"] = headers
        return scores.rename(columns=names)

    def _read_predictions(self, scores: pd.DataFrame) -> pd.Series | None:
        """Return the predicted labels, or None where the scores decide."""
        is_ambiguous = "prediction" not in self._table.rows
        self._table = self._table.find("prediction", columns.LABEL)
        rows = self._table.rows
        if scores.size and ("prediction" not in rows or rows["prediction"].eq("").all()):
            return None
        if "prediction" not in rows and any(map(is_usual_target, rows)):
            raise InputError(f"{self._table.lacks('prediction')} For ratings, add --target.")
        self._table.require("prediction")
        self._parse_replies()
        labels = self._read_labels("prediction", check=True)
        if is_ambiguous and not self._are_predictions(labels, scores):
            text = f"repeats the labels under {self._header('prediction')}, so its scores decide."
            self._report("columns_read", "info", text)
            return None
        self.provenance["answer_column"] = self._table.headers["prediction"]
        return labels

    def _parse_replies(self) -> None:
        """Put its label in the place of each reply in the model's own words, or else nothing."""
        table = self._table
        vocabulary = self._vocabulary
        cells = table.rows["prediction"]
        replies = [cell for cell in cells.unique() if is_reply(cell)]
        replies = [cell for cell in replies if not vocabulary.is_class(cell)]
        if not replies or self._corpus.multilabel:
            return
        words = vocabulary.words()
        labels = {reply: read_reply(reply, words) or "" for reply in replies}
        parsed = map_distinct(cells, lambda cell: labels.get(cell, cell))
        if parsed.eq("").all():
            raise InputError(
                f"No reply under {self._header('prediction')} in {table.source} gives one class of "
                f"{self._corpus.name}. The first is {replies[0]!r:.80}. "
                + table.advice("prediction")
            )
        self._is_unparsed = parsed.eq("") & cells.ne("")
        self._table = replace(table, rows=table.rows.assign(prediction=parsed))
        unparsed = int(self._is_unparsed.sum())
        text = (
            f"answers {count(int(cells.isin(replies).sum()), 'clip')} in its own words. Each "
            f"counts as the one class that it asserts, and {unparsed:,} assert none or several."
        )
        self._report("replies_parsed", "warning" if unparsed else "info", text)

    def _equals_y_true(self, labels: pd.Series) -> bool:
        return bool(labels.eq(self._y_true.fillna("")).all())

    def _are_predictions(self, labels: pd.Series, scores: pd.DataFrame) -> bool:
        """Tell whether a column such as `label` holds predictions, and not the true labels."""
        self._refuse_other_label_columns(labels)
        header = self._header("prediction")
        are_true = self._equals_y_true(labels)
        if not scores.size:
            if are_true:
                text = f"equals the labels on every clip. Check that {header} holds its answers."
                self._report("same_as_labels", "warning", text)
            return True
        if self._corpus.multilabel:
            return not are_true
        not_on_top = class_scores.not_on_top(labels, scores)
        if not are_true:
            self._table.refuse(
                not_on_top,
                f"{header} is not the class with the highest score, so it could hold answers or "
                f"true labels. Say which, with --column prediction={header} or truth={header}.",
            )
        return not not_on_top.any()

    def _refuse_other_label_columns(self, labels: pd.Series) -> None:
        """Beside a column of classes under an unusual name, `label` is as likely the truth."""
        table = self._table
        others = []
        for name in table.rows.columns.difference(list(table.headers)):
            counts = table.rows[name][:1000].value_counts()
            words = [cell for cell in counts.index if not class_number(cell)]
            classes = [word for word in words if self._vocabulary.in_corpus(word)]
            if 2 * counts[classes].sum() <= counts.sum():
                continue
            other = self._read_labels(name)
            is_truth = self._equals_y_true(other) or name in table.named(columns.TRUTH)
            if not is_truth and not other.equals(labels):
                others.append(repr(name))
        if others:
            raise InputError(
                f"{table.source}: any of {listing([self._header('prediction'), *others])} could "
                f"hold the answers. {table.advice('prediction')} For several systems, write "
                "prediction=A,B."
            )

    def _single_label_rows(self, predicted: pd.Series | None, scores: pd.DataFrame) -> pd.DataFrame:
        """Put predictions beside their probabilities. Without any, the highest score is taken."""
        if predicted is None:
            predicted, ties = class_scores.top_class(scores)
            if ties:
                text = f"has a tie for the top score on {count(ties, 'clip')}; the class that "
                self._report("ties", "info", text + "comes first in the alphabet is its answer.")
        elif scores.size:
            clips = int(class_scores.not_on_top(predicted, scores).sum())
            if clips:
                text = f"answers a class without its highest score on {count(clips, 'clip')}. "
                self._report("answers_and_scores", "warning", text + "The answers are scored.")
        rows = pd.DataFrame({"prediction": predicted, "status": "ok"})
        rows["status"] = rows["status"].where(predicted != "", "missing")

        if scores.columns.empty:
            return self._with_confidence(rows)
        if not class_scores.are_probabilities(scores):
            text = (
                "has scores that do not add up to 1 "
                f"({listing(self.provenance['score_columns'], 12)}), so its calibration is not "
                "measured. Convert logits to probabilities first."
            )
            self._report("not_probabilities", "warning", text)
            return rows
        if lacking := int((scores.iloc[:, 0].isna() & (predicted != "")).sum()):
            text = f"has no whole set of probabilities for {count(lacking, 'answer')}, "
            self._report("not_probabilities", "warning", text + "which calibration leaves out.")
        return rows.join(scores.add_prefix("p_"))

    def _with_confidence(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Add the probability of the prediction alone, which is enough for a reliability plot."""
        table = self._table
        names = ["confidence"] if "confidence" in table.rows else table.named(columns.CONFIDENCE)
        if not names:
            return rows
        name = names[0]
        numbers, is_text = to_numbers(table.rows[name])
        known = numbers[~np.isnan(numbers)]
        if not is_text.any() and np.all((known >= 0) & (known <= 1)) and np.any(known % 1):
            self.provenance["confidence_column"] = table.headers.get(name, name)
            return rows.assign(confidence=numbers)
        text = f"has a column {self._header(name)} that is not a probability, and is not used."
        self._report("not_probabilities", "info", text)
        return rows

    def _multilabel_rows(self, predicted: pd.Series | None, scores: pd.DataFrame) -> pd.DataFrame:
        """Where there are only scores, the prediction stays missing until thresholds are fitted."""
        rows = pd.DataFrame({"prediction": predicted, "status": "ok"}, scores.index, dtype="str")
        values = scores.to_numpy()
        are_flags = np.isin(values, (0, 1)).all()
        if predicted is None:
            rows["status"] = rows["status"].where(~np.isnan(values[:, 0]), "missing")
            if are_flags:
                rows["prediction"] = labels_from_flags(values == 1, list(scores.columns))
        elif not are_flags:
            text = (
                "gives both labels and scores. Its labels are scored, and no threshold is fitted."
            )
            self._report("columns_read", "info", text)
        return rows if are_flags else rows.join(scores.add_prefix("p_"))
