"""Label schemes: the only way in which classes are merged or dropped."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

from tonebench.corpora.catalogue import catalogue, name_key
from tonebench.corpora.corpus import (
    Corpus,
    check_class_count,
    merge_columns,
    relabel,
    votes_of,
    with_votes,
)
from tonebench.errors import InputError
from tonebench.labels import SEPARATOR, fold_text, is_known, label_key
from tonebench.records import Finding
from tonebench.tables.documents import read_document
from tonebench.wording import count, listing, suggestion

SchemeSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]

_FIELDS = ("description", "extends", "classes", "drop")


@dataclass(frozen=True)
class LabelScheme:
    name: str
    description: str
    targets: Mapping[str, str | None] = field(default_factory=dict)  # by label_key; None: dropped
    keeps_unlisted: bool = False

    def class_of(self, label: str) -> str | None:
        return self.targets.get(label_key(label), label if self.keeps_unlisted else None)

    def classes(self) -> dict[str, list[str]]:
        """Each listed class, with what is merged into it."""
        return {
            name: [key for key, to in self.targets.items() if to == name and key != label_key(name)]
            for name in sorted(set(filter(None, self.targets.values())))
        }

    def merges(self, counts: Counter[str]) -> list[str]:
        return [
            f"{label} into {target} ({times:,})"
            for label, times in counts.most_common()
            if (target := self.class_of(label)) and label_key(target) != label_key(label)
        ]

    def __str__(self) -> str:
        classes = [" + ".join([name, *merged]) for name, merged in self.classes().items()]
        return ": ".join(filter(None, (self.description, ", ".join(classes))))

    def provenance(self) -> dict[str, Any]:
        dropped = [key for key, target in self.targets.items() if target is None]
        return {"name": self.name, "classes": self.classes(), "dropped": dropped}


OWN = LabelScheme("own", "whatever classes the corpus has; the default", keeps_unlisted=True)


@cache
def built_in() -> dict[str, LabelScheme]:
    written = read_document(Path(__file__).with_suffix(".yaml"))
    for name, entry in catalogue().items():
        if entry.classes:
            written[name] = {"description": f"{entry.title}'s own", "classes": entry.classes}
    return {OWN.name: OWN} | {name: _parse(name, fields) for name, fields in written.items()}


def open_scheme(source: SchemeSource) -> LabelScheme:
    """A scheme by name, from a YAML or JSON file, or from a mapping of the same form."""
    if isinstance(source, Mapping):
        return _parse("custom", source)
    typed = os.fspath(source)
    if scheme := _named(typed):
        return scheme
    if os.path.isfile(typed):  # noqa: PTH113 - never raises
        return _parse(Path(typed).name, read_document(Path(typed)))
    raise InputError(
        f"The scheme {typed!r} is not a file or one of: {listing(built_in(), limit=12)}."
        + suggestion(typed, built_in())
    )


def _named(name: str) -> LabelScheme | None:
    return next(
        (s for s in built_in().values() if name_key(s.name) == name_key(fold_text(name))), None
    )


def _parse(name: str, fields: Any) -> LabelScheme:
    if not isinstance(fields, Mapping) or not fields:
        raise InputError(f"The scheme {name} must be a mapping, as in `classes: [angry, sad]`.")
    if unknown := [key for key in fields if key not in _FIELDS]:
        raise InputError(
            f"The scheme {name} has a field {unknown[0]!r}, which is none of {listing(_FIELDS)}."
            + suggestion(str(unknown[0]), _FIELDS)
        )
    base = _named(str(fields["extends"])) if "extends" in fields else LabelScheme(name, "")
    if base is None:
        raise InputError(f"The scheme {name} must extend one of: {listing(built_in(), limit=12)}.")
    classes = fields.get("classes") or {}
    if not isinstance(classes, Mapping):
        classes = dict.fromkeys(_names(classes, name), ())
    rules: list[tuple[str, str | None]] = [
        (label, None) for label in _names(fields.get("drop"), name)
    ]
    for target, merged in zip(_names(list(classes), name), classes.values(), strict=True):
        target = label_key(target) if is_known(target) else target
        rules += [(label, target) for label in (target, *_names(merged, name))]
    own: dict[str, str | None] = {}
    for label, place in rules:
        if own.setdefault(label_key(label), place) != place:
            raise InputError(f"The scheme {name} puts {label!r} in two places.")
    # What the base merged into a class follows that class, if this scheme moves or drops it.
    targets = {key: to and own.get(label_key(to), to) for key, to in base.targets.items()} | own
    check_class_count(targets, f"The scheme {name}")
    if not base.keeps_unlisted and not any(targets.values()):
        raise InputError(f"The scheme {name} has no classes. List some, or add `extends: own`.")
    return LabelScheme(name, str(fields.get("description", "")), targets, base.keeps_unlisted)


def _names(value: Any, scheme: str) -> list[str]:
    items = value.split(",") if isinstance(value, str) else value or []
    if not isinstance(items, list | tuple) or not all(isinstance(i, str | int) for i in items):
        raise InputError(f"The scheme {scheme} has {value!r} where a list of classes belongs.")
    names = [str(item).strip() for item in items if str(item).strip() not in ("", "null")]
    if any(SEPARATOR in name for name in names):
        raise InputError(f"The scheme {scheme} has a class with {SEPARATOR} in it. Write a list.")
    return names


def apply_scheme(corpus: Corpus, scheme: LabelScheme) -> Corpus:
    """The corpus in the scheme's classes, with findings that count every change."""
    if scheme is OWN:
        return corpus
    counts, votes = corpus.class_counts, votes_of(corpus.clips)
    names = {label: scheme.class_of(label) for label in [*counts, *votes.columns]}
    if not any(names[label] for label in counts):
        raise InputError(
            f"The scheme {scheme.name} keeps none of the classes of {corpus.name}: "
            f"{listing(sorted(counts))}."
        )
    labels = relabel(corpus.clips["label"], names, corpus.multilabel)
    dropped = labels.isna() & corpus.clips["label"].notna()
    clips = with_votes(corpus.clips.assign(label=labels), merge_columns(votes, names))
    vote_counts = Counter(votes.sum().round().astype(int).to_dict())
    findings = _changes(corpus, scheme, vote_counts, corpus.clips["id"][dropped].tolist())
    return replace(
        corpus,
        clips=clips[~dropped].reset_index(drop=True),
        findings=(*corpus.findings, *findings),
    )


def _changes(
    corpus: Corpus, scheme: LabelScheme, votes: Counter[str], dropped: list[str]
) -> Iterable[Finding]:
    sides = {"labels": corpus.class_counts, "votes": +votes}
    merged = [f"{side} of {listing(m)}" for side, n in sides.items() if (m := scheme.merges(n))]
    if merged:
        message = f"The scheme {scheme.name} merged {'; and '.join(merged)}."
        yield Finding("label_merge", "warning", corpus.name, message)
    lost = []
    for side, counts in sides.items():
        if gone := [f"{c} ({n:,})" for c, n in counts.most_common() if not scheme.class_of(c)]:
            lost.append(f"{side} of {listing(gone)}")
    if lost:
        message = f"The scheme {scheme.name} dropped {'; and '.join(lost)}."
        if dropped:
            message += f" That leaves out {len(dropped):,} of {count(len(corpus.clips), 'clip')}."
        yield Finding("label_drop", "warning", corpus.name, message, tuple(dropped))
