"""From a file's words or numbers for the classes to the corpus's."""

from collections import Counter
from collections.abc import Iterable

from tonebench.corpora.corpus import Corpus, votes_of
from tonebench.corpora.legend import LEGEND_ADVICE, NO_ANSWER, ORUK, Legend
from tonebench.errors import InputError
from tonebench.labels import class_key, class_names, class_number, is_known
from tonebench.tables import Table
from tonebench.wording import listing


class Vocabulary:
    def __init__(self, table: Table, corpus: Corpus, legend: Legend, merged: Iterable[str]) -> None:
        """`merged` holds the classes of the scheme, in which a system may answer too."""
        self._table, self._corpus = table, corpus
        classes = [*merged, *corpus.class_counts, *votes_of(corpus.clips[:0])]
        self._classes = {class_key(name): name for name in classes}
        self._numbered = all(map(class_number, corpus.class_counts))
        self.legend = legend or (ORUK if table.kind != "table" and not self._numbered else legend)

    def in_corpus(self, label: str) -> bool:
        return class_key(self.legend.name(label)) in self._classes

    def is_class(self, label: str) -> bool:
        return (
            self.in_corpus(label) or is_known(self.legend.name(label)) or bool(class_number(label))
        )

    def needs_legend(self, label: str) -> bool:
        return bool(class_number(self.legend.name(label))) and not self._numbered

    def is_coded(self, labels: Iterable[str]) -> bool:
        """Whether their meaning rests on a numbering, which could be the wrong one."""
        return self._numbered or self.legend.covers(labels)

    def names(self, counts: Counter[str]) -> dict[str, str]:
        """The corpus's spelling of each label, else the usual one. -1 is no answer."""
        explained = {label: self.legend.name(label) for label in counts}
        usual = class_names({explained[label]: times for label, times in counts.items()})
        return {
            label: self._classes.get(
                class_key(name), "" if class_key(name) == NO_ANSWER else usual[name]
            )
            for label, name in explained.items()
        }

    def check(self, counts: Counter[str]) -> None:
        """Refuse answers that would all be wrong only because their meaning is unknown."""
        source, corpus = self._table.source, self._corpus.name
        counts = Counter({label: n for label, n in counts.items() if class_key(label) != NO_ANSWER})
        counts.pop("", None)
        if not counts:
            raise InputError(f"{source} holds no answer for any clip of {corpus}.")
        self.legend.check(counts, source)
        theirs, ours = listing(sorted(counts)), listing(sorted(self._corpus.class_counts))
        if 2 * sum(n for label, n in counts.items() if self.needs_legend(label)) > counts.total():
            raise InputError(
                f"{source} gives class numbers ({theirs}), and nothing says which class each is. "
                f"Give the legend, {LEGEND_ADVICE}"
            )
        if not any(self.in_corpus(a) or (is_known(a) and not self._numbered) for a in counts):
            raise InputError(
                f"None of the answers in {source} ({theirs}) is a class of {corpus} ({ours}). "
                "Translate either side with --legend CODE=CLASS,... or, if the wrong column was "
                "read, name the right one with --column or --corpus-column."
            )
        if self._numbered and all(map(class_number, counts)):
            given, true = (
                {int(class_key(n)) for n in side} for side in (counts, self._corpus.class_counts)
            )
            if any({number + shift for number in given} == true for shift in (-1, 1)):
                raise InputError(
                    f"{source} numbers its classes {theirs}, and {corpus} numbers them {ours}. "
                    "One seems to count from 0 and the other from 1. Number them alike."
                )
