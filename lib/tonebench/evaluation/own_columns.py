"""Finding the clips behind a run's predictions, and putting their own columns beside them."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import pandas as pd

from tonebench.corpora.catalogue import entry_named
from tonebench.corpora.corpus import Corpus
from tonebench.corpora.locate import CorpusSource, load_corpus
from tonebench.corpora.own_table import LoadOptions
from tonebench.corpora.places import find_named
from tonebench.corpora.targets import truth_columns
from tonebench.errors import InputError
from tonebench.evaluation.predictions import classes_of, rated_targets
from tonebench.evaluation.selection import known_names, require_predictions
from tonebench.evaluation.sources import Corpora, named_corpora, on_disk
from tonebench.labels import SEPARATOR, join_labels, label_key
from tonebench.records import Record
from tonebench.tables import map_distinct, positions
from tonebench.wording import count, listing

# The columns that a table of predictions may have, besides its probabilities.
PREDICTION_COLUMNS = (
    *("system", "corpus", "id", "condition", "label", "prediction", "group", "status", "fold"),
    *("trained_on", "slice", "exposure", "reply", "tied", "confidence", "scheme"),
)
_FILES_TRIED = 20


class ClipsNotFound(InputError):
    """A run does not hold the clips of a corpus, and nobody has given them."""


class ClipFinder:
    """The clips of each corpus in a run's predictions.

    They come from a corpus that the user gives, else from the run itself, else from the demo or the
    catalogued corpus of that name. One from outside the run must have the run's ids and labels.

    Args:
        record: The run.
        corpora: Names of the run's corpora, or the corpora themselves.

    Attributes:
        chosen: The run's names for `corpora`, or None if none were given.
        given: The clips that the user gave, by those names.
    """

    def __init__(self, record: Record, corpora: Corpora | None = None) -> None:
        self._record = record
        self._names = list(require_predictions(record)["corpus"].unique())
        self._options = LoadOptions(targets=tuple(record.targets))
        self.given: dict[str, pd.DataFrame] = {}
        self.chosen: list[str] | None = None
        if corpora is not None:
            self.chosen = [self._take(name, source) for name, source in named_corpora(corpora)]

    def join(self, rows: pd.DataFrame, *, audio: bool = False) -> pd.DataFrame:
        """Add each clip's own columns to rows of predictions. With `audio`, files must be known."""
        rows = rows.reset_index(drop=True)
        tables = []
        # A table without rows gets the columns that it would have had.
        for name in list(rows["corpus"].unique()) or self.chosen or self._names[:1]:
            ids = rows["id"][rows["corpus"] == name]
            clips = self._clips_of(name, ids, audio)
            repeated = [*truth_columns(clips), *self._record.targets]
            own = clips.drop(columns=["id", *repeated], errors="ignore")
            own = own.take(positions(ids, clips["id"]))
            tables.append(own.set_axis(ids.index))
        return rows.join(_renamed_apart(pd.concat(tables), rows))

    def _take(self, name: str, source: CorpusSource) -> str:
        """Return the run's name for one corpus that the user gave, and keep any clips."""
        if not name and isinstance(source, str) and self._is_only_a_name(source):
            return known_names("corpus", source, self._names)[0]
        corpus = _load(source, self._options)
        name = known_names("corpus", name, self._names)[0] if name else self._name_for(corpus)
        self._check(name, corpus)
        self.given[name] = corpus.clips
        return name

    def _is_only_a_name(self, text: str) -> bool:
        """Whether a text picks one of the run's corpora, with no need or no way to load it."""
        if text not in self._names:
            return False
        is_published = text == "demo" or bool(entry_named(text))
        is_held = text in self._record.clips and has_audio(self._record.clips[text])
        return is_published or is_held or not (on_disk(text) or find_named(text))

    def _name_for(self, corpus: Corpus) -> str:
        if len(self._names) == 1:
            return self._names[0]
        if corpus.name in self._names:
            return corpus.name
        fitting = []
        for name in self._names:
            with suppress(InputError):
                self._check(name, corpus)
                fitting.append(name)
        if len(fitting) != 1:
            raise InputError(
                f"The ids and labels of {corpus.name} fit {listing(fitting) or 'none'} of this "
                f"result's corpora ({listing(self._names)}). Say which one it is, as in "
                f"corpus={{{self._names[0]!r}: ...}}."
            )
        return fitting[0]

    def _clips_of(self, name: str, ids: pd.Series, audio: bool) -> pd.DataFrame:
        for clips in self._candidates(name):
            if (has_audio(clips) or not audio) and (positions(ids, clips["id"]) >= 0).all():
                return clips
        if audio and name in self.given:
            raise InputError(f"The corpus given for {name} names no audio file that is here.")
        missing = "paths to the audio" if audio else "own columns"
        raise ClipsNotFound(
            f"This result does not hold the {missing} of the corpus {name}. Pass it as `corpus`: "
            "its folder, its table, or what tonebench.load returns."
        )

    def _candidates(self, name: str) -> Iterator[pd.DataFrame]:
        if name in self.given:
            yield self.given[name]
            return
        if name in self._record.clips:
            yield self._record.clips[name]
        described = self._record.corpora.get(name, {})
        is_demo = name == "demo" and described.get("synthetic")
        is_catalogued = described.get("licence") and entry_named(name) and find_named(name)
        if is_demo or is_catalogued:
            try:
                corpus = load_corpus(name, self._options)
                self._check(name, corpus)
            except InputError:  # such as a run on its listeners' labels
                return
            yield corpus.clips

    def _check(self, name: str, corpus: Corpus) -> None:
        """Refuse a corpus that lacks one of the run's clips, or labels one differently."""
        predictions = self._record.predictions
        tested = predictions[predictions["corpus"] == name].filter(["id", "label"])
        tested = tested.drop_duplicates()
        found = positions(tested["id"], corpus.clips["id"])
        opening = f"{corpus.name} is not the corpus that this result calls {name}:"
        if (found < 0).any():
            lacking = tested["id"][found < 0]
            raise InputError(
                f"{opening} it lacks {len(lacking):,} of {count(len(tested), 'tested clip')} "
                f"({listing(lacking, limit=4)})."
            )
        if rated_targets(predictions):  # which a declared scale may have changed
            return
        if corpus.targets:
            raise InputError(f"{opening} it has ratings, and no labels.")
        labels = corpus.clips["label"].take(found).set_axis(tested.index)
        classes = None
        if corpus.multilabel:  # a scheme may have taken other labels out of a clip's set
            classes = set(map(label_key, classes_of(tested, multilabel=True)))
        differs = _keys(labels, self._merges(name), classes) != _keys(tested["label"], {}, classes)
        if differs.any():
            first = differs.idxmax()
            raise InputError(
                f"{opening} the label differs for {count(int(differs.sum()), 'clip')}. "
                f"For example, {tested['id'][first]} is {labels[first]!r} there, and was scored as "
                f"{tested['label'][first]!r}."
            )

    def _merges(self, name: str) -> dict[str, str]:
        """Map the key of each label that the run's scheme merged to that of its class."""
        provenance = self._record.provenance
        scheme = provenance.get("corpora", {}).get(name, {}).get("scheme", provenance.get("scheme"))
        classes = scheme["classes"] if scheme else {}
        return {key: label_key(target) for target, keys in classes.items() for key in keys}


def has_audio(clips: pd.DataFrame) -> bool:
    """Whether clips were loaded with their audio. If not, paths and times are only as written."""
    if "path" not in clips or not clips["path"].map(os.path.isabs, na_action="ignore").all():
        return False
    has_times = "start" not in clips or pd.api.types.is_numeric_dtype(clips["start"])
    return has_times and not clips["path"].hasnans


def _load(source: CorpusSource, options: LoadOptions) -> Corpus:
    """Load a corpus with the paths of its audio if that is here, and otherwise as it is written."""
    if isinstance(source, Corpus):
        return load_corpus(source, options)
    with suppress(InputError):
        corpus = load_corpus(source, options)
        if any(map(os.path.isfile, corpus.clips["path"].head(_FILES_TRIED))):
            return corpus
    return load_corpus(source, replace(options, audio=False))


def _keys(labels: pd.Series, merges: dict[str, str], classes: set[str] | None) -> pd.Series:
    """Write labels so that equal ones compare equal. `classes` is None with one label a clip."""

    def key(label: str) -> str:
        return merges.get(label_key(label), label_key(label))

    def set_key(cell: str) -> str:
        return join_labels({key(label) for label in cell.split(SEPARATOR)} & (classes or set()))

    return map_distinct(labels.fillna(""), key if classes is None else set_key)


def _renamed_apart(own: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Prefix the clips' columns that could be taken for columns of predictions."""
    taken = {*PREDICTION_COLUMNS, *rows.columns}
    names = {}
    for column in own.columns:
        if column in taken or column.startswith("p_"):
            name = f"clip_{column}"
            while name in taken or name in own:
                name = f"clip_{name}"
            names[column] = name
    return own.rename(columns=names)
