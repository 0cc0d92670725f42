"""Label schemes: the only way in which classes are merged or dropped."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import TypeAlias

from tonebench.corpora.catalogue import catalogue, corpus_key
from tonebench.corpora.corpus import (
    Corpus,
    check_class_count,
    merge_columns,
    relabel,
    votes_of,
    with_votes,
)
from tonebench.corpora.notations import meaning_of, without_sex
from tonebench.errors import InputError
from tonebench.labels import SEPARATOR, fold_text, is_known, label_key
from tonebench.records import Finding
from tonebench.tables.documents import read_document
from tonebench.wording import count, listing, suggestion

SchemeSource: TypeAlias = str | os.PathLike[str] | Mapping[str, object]

_FIELDS = ("description", "extends", "classes", "drop")
_MISSPELT = 0.85  # difflib's ratio, which hapy reaches with happy, and unhappy does not


@dataclass(frozen=True)
class LabelScheme:
    """The class that each label becomes.

    Attributes:
        name: What messages call the scheme.
        description: A phrase about it, for `tonebench list schemes`.
        targets: For the `label_key` of each listed label, its class, or None if it is dropped.
        keeps_unlisted: Whether other labels stay as they are. If not, they are dropped.
        typed: The labels that a user listed in it, any of which may be misspelt.
    """

    name: str
    description: str
    targets: Mapping[str, str | None] = field(default_factory=dict)
    keeps_unlisted: bool = False
    typed: tuple[str, ...] = ()

    def __str__(self) -> str:
        classes = ", ".join(" + ".join([name, *merged]) for name, merged in self.classes().items())
        return ": ".join(part for part in (self.description, classes) if part)

    def class_of(self, label: str) -> str | None:
        """Return the class that a label becomes, or None if it is dropped.

        A label that is not listed follows the emotion that it names, as Ärger does angry.
        """
        for key in (label_key(label), meaning_of(without_sex(label))):
            if key in self.targets:
                return self.targets[key]
        return label if self.keeps_unlisted else None

    def classes(self) -> dict[str, list[str]]:
        """Return each listed class, with the other labels that are merged into it."""
        names = sorted({target for target in self.targets.values() if target})
        classes: dict[str, list[str]] = {name: [] for name in names}
        for key, target in self.targets.items():
            if target and key != label_key(target):
                classes[target].append(key)
        return classes

    def merges(self, counts: Counter[str]) -> list[str]:
        """Describe each counted label that goes into another class: "calm into neutral (8)"."""
        phrases = []
        for label, times in counts.most_common():
            target = self.class_of(label)
            if target and label_key(target) != label_key(label):
                phrases.append(f"{label} into {target} ({times:,})")
        return phrases

    def drops(self, counts: Counter[str]) -> list[str]:
        """Describe each counted label that is dropped: "bored (16)"."""
        commonest = counts.most_common()
        return [f"{label} ({times:,})" for label, times in commonest if not self.class_of(label)]

    def provenance(self) -> dict[str, object]:
        """Describe the scheme for results.json."""
        dropped = [key for key, target in self.targets.items() if target is None]
        return {"name": self.name, "classes": self.classes(), "dropped": dropped}


OWN = LabelScheme("own", "whatever classes the corpus has; the default", keeps_unlisted=True)


@cache
def built_in() -> dict[str, LabelScheme]:
    """Return `own`, the schemes in schemes.yaml, and one for each catalogued corpus's classes."""
    documents = read_document(Path(__file__).with_suffix(".yaml"))
    for name, entry in catalogue().items():
        if entry.classes:
            documents[name] = {"description": f"{entry.title}'s own", "classes": entry.classes}
    schemes = {name: replace(_parse(name, fields), typed=()) for name, fields in documents.items()}
    return {OWN.name: OWN} | schemes


def open_scheme(source: SchemeSource) -> LabelScheme:
    """Open a scheme by name, from a YAML or JSON file, or from a mapping of the same form."""
    if isinstance(source, Mapping):
        return _parse("custom", source)
    typed = os.fspath(source)
    if scheme := _find_built_in(typed):
        return scheme
    if os.path.isfile(typed):  # noqa: PTH113 - never raises
        return _parse(Path(typed).name, read_document(Path(typed)))
    raise InputError(
        f"The scheme {typed!r} is not a file or one of: {listing(built_in(), limit=12)}."
        + suggestion(typed, built_in())
    )


def _find_built_in(name: str) -> LabelScheme | None:
    for scheme in built_in().values():
        if corpus_key(scheme.name) == corpus_key(fold_text(name)):
            return scheme
    return None


def _parse(name: str, fields: object) -> LabelScheme:
    """Check a scheme's fields as they were written, and make the scheme."""
    if not isinstance(fields, Mapping) or not fields:
        raise InputError(f"The scheme {name} must be a mapping, as in `classes: [angry, sad]`.")
    if unknown := [key for key in fields if key not in _FIELDS]:
        raise InputError(
            f"The scheme {name} has a field {unknown[0]!r}, which is none of {listing(_FIELDS)}."
            + suggestion(str(unknown[0]), _FIELDS)
        )
    base = _find_built_in(str(fields["extends"])) if "extends" in fields else LabelScheme(name, "")
    if base is None:
        raise InputError(f"The scheme {name} must extend one of: {listing(built_in(), limit=12)}.")

    listed = _parse_targets(name, fields.get("classes") or {}, fields.get("drop"))
    # What the base merged into a class follows that class, if this scheme moves or drops it.
    inherited = {
        key: listed.get(label_key(target), target) if target else None
        for key, target in base.targets.items()
    }
    targets = inherited | listed
    check_class_count(targets, f"The scheme {name}")
    if not base.keeps_unlisted and not any(targets.values()):
        raise InputError(f"The scheme {name} has no classes. List some, or add `extends: own`.")
    description = str(fields.get("description", ""))
    return LabelScheme(name, description, targets, base.keeps_unlisted, tuple(listed))


def _parse_targets(name: str, classes: object, drop: object) -> dict[str, str | None]:
    """Turn the fields `classes`, which is a list or a mapping, and `drop` into targets."""
    if not isinstance(classes, Mapping):
        classes = dict.fromkeys(_parse_labels(name, classes), ())
    rules: list[tuple[str, str | None]] = [(label, None) for label in _parse_labels(name, drop)]
    class_labels = _parse_labels(name, list(classes))
    if len(class_labels) < len(classes):
        raise InputError(f"The scheme {name} has a class that is empty or null. Give it a name.")
    for written, merged in zip(class_labels, classes.values(), strict=True):
        class_name = label_key(written) if is_known(written) else written
        rules += [(label, class_name) for label in (class_name, *_parse_labels(name, merged))]

    targets: dict[str, str | None] = {}
    for label, target in rules:
        if targets.setdefault(label_key(label), target) != target:
            raise InputError(f"The scheme {name} puts {label!r} in two places.")
    return targets


def _parse_labels(name: str, value: object) -> list[str]:
    """Read a list of labels, or a text with commas between them."""
    items = value.split(",") if isinstance(value, str) else value or []
    if not isinstance(items, list | tuple) or not all(isinstance(i, str | int) for i in items):
        raise InputError(f"The scheme {name} has {value!r} where a list of classes belongs.")
    labels = [str(item).strip() for item in items]
    if any(SEPARATOR in label for label in labels):
        raise InputError(f"The scheme {name} has a class with {SEPARATOR} in it. Write a list.")
    return [label for label in labels if label not in ("", "null")]


def apply_scheme(corpus: Corpus, scheme: LabelScheme) -> Corpus:
    """Return the corpus in the scheme's classes, with findings that count every change."""
    if scheme is OWN:
        return corpus
    if corpus.targets:
        raise InputError(f"A scheme merges classes, and {corpus.name} is scored on ratings.")
    votes = votes_of(corpus.clips)
    class_of = {label: scheme.class_of(label) for label in [*corpus.class_counts, *votes.columns]}
    unmatched = list(_check_spelling(corpus.name, list(class_of), scheme))
    if not any(class_of[label] for label in corpus.class_counts):
        raise InputError(
            f"The scheme {scheme.name} keeps none of the classes of {corpus.name}: "
            f"{listing(sorted(corpus.class_counts))}."
        )
    labels = relabel(corpus.clips["label"], class_of, corpus.multilabel)
    is_dropped = labels.isna() & corpus.clips["label"].notna()
    clips = with_votes(corpus.clips.assign(label=labels), merge_columns(votes, class_of))
    vote_totals = votes.sum().round().astype(int)
    vote_counts = Counter(vote_totals[vote_totals > 0].to_dict())
    findings = _report_changes(corpus, scheme, vote_counts, corpus.clips["id"][is_dropped].tolist())
    return replace(
        corpus,
        clips=clips[~is_dropped].reset_index(drop=True),
        findings=(*corpus.findings, *unmatched, *findings),
    )


def _check_spelling(corpus: str, labels: list[str], scheme: LabelScheme) -> Iterator[Finding]:
    """Report what a user's scheme lists that is no label here, and refuse a clear misspelling.

    A known emotion may be absent, since one scheme serves several corpora. So may a new class
    into which labels are merged, unless it is spelt almost like a label that the scheme omits.
    """
    keys = set(map(label_key, labels))
    omitted = sorted(keys.difference(scheme.typed))
    filled = {label_key(target) for key, target in scheme.targets.items() if target and key in keys}
    absent = []
    for typed in scheme.typed:
        if typed in keys or is_known(typed):
            continue
        nearest = get_close_matches(typed, omitted, n=1, cutoff=_MISSPELT)
        if nearest and typed not in filled:
            raise InputError(
                f"The scheme {scheme.name} lists {typed!r}, which is no class of {corpus}. Did you "
                f"mean {nearest[0]!r}? If not, list that too, under classes or drop."
            )
        if nearest or typed not in filled:
            absent.append(typed)
    if absent:
        message = (
            f"The scheme {scheme.name} lists {listing(map(repr, absent))}, which no clip has as "
            f"its label.{suggestion(absent[0], omitted)}"
        )
        yield Finding("scheme_unmatched", "warning", corpus, message)


def _report_changes(
    corpus: Corpus, scheme: LabelScheme, vote_counts: Counter[str], dropped_ids: list[str]
) -> Iterator[Finding]:
    """Report the labels and votes that the scheme merges, and those that it drops."""
    merged = []
    dropped = []
    for kind, counts in (("labels", corpus.class_counts), ("votes", vote_counts)):
        if merges := scheme.merges(counts):
            merged.append(f"{kind} of {listing(merges)}")
        if drops := scheme.drops(counts):
            dropped.append(f"{kind} of {listing(drops)}")
    if merged:
        message = f"The scheme {scheme.name} merged {'; and '.join(merged)}."
        yield Finding("label_merge", "warning", corpus.name, message)
    if dropped:
        message = f"The scheme {scheme.name} dropped {'; and '.join(dropped)}."
        if dropped_ids:
            total = count(len(corpus.clips), "clip")
            message += f" That leaves out {len(dropped_ids):,} of {total}."
        yield Finding("label_drop", "warning", corpus.name, message, tuple(dropped_ids))
