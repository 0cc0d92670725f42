"""Which published corpora a checkpoint was trained on, by its card and by training_corpora.toml."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import yaml

from tonebench.corpora.catalogue import catalogue, corpus_key, entry_named
from tonebench.corpora.corpus import Corpus
from tonebench.models.checkpoint import Checkpoint
from tonebench.records import Finding

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
# Within a longer name, these are more often a word than the corpus.
_ORDINARY_WORDS = ("cafe", "nemo", "polish", "urdu")


@dataclass(frozen=True)
class Evidence:
    """A sign that a checkpoint was trained on a corpus."""

    corpus: str  # its name in the catalogue
    is_certain: bool
    reason: str  # a clause for the finding


@dataclass(frozen=True)
class KnownCheckpoints:
    """One entry of training_corpora.toml, whose top explains the fields."""

    models: list[str]
    corpora: list[str]
    source: str = ""
    doubt: str = ""


@cache
def known_checkpoints() -> list[KnownCheckpoints]:
    """Read training_corpora.toml."""
    text = Path(__file__).with_suffix(".toml").read_text(encoding="utf-8")
    return [KnownCheckpoints(**fields) for fields in tomllib.loads(text)["checkpoints"]]


class TrainingCorpora:
    """What is known of a checkpoint's training corpora. No source is known to list them all."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint

    @cached_property
    def _evidence(self) -> list[Evidence]:
        return [*_from_known_checkpoints(self._checkpoint), *_from_card(self._checkpoint)]

    def names(self) -> list[str]:
        """List the corpora that it was certainly trained on."""
        return sorted({evidence.corpus for evidence in self._evidence if evidence.is_certain})

    def exposure(self, corpus: Corpus, declared: str | None) -> str:
        """Return the exposure. On a corpus that it may have seen, no other can be declared."""
        evidence = self._strongest(corpus)
        if evidence is None:
            return declared or "undeclared"
        if evidence.is_certain or declared == "in-distribution":
            return "in-distribution"
        return "undeclared"

    def findings(self, system: str, corpus: Corpus) -> Iterator[Finding]:
        """Yield a warning if it was, or may have been, trained on the corpus."""
        evidence = self._strongest(corpus)
        if evidence is None:
            return
        kind = "trained_on_corpus" if evidence.is_certain else "may_be_trained_on_corpus"
        verb = "was" if evidence.is_certain else "may have been"
        message = (
            f"{system} {verb} trained on {catalogue()[evidence.corpus].title}: {evidence.reason}. "
            "These very clips may be among its training clips, so do not report its scores as "
            "zero-shot or cross-corpus."
        )
        yield Finding(kind, "warning", corpus.name, message)

    def _strongest(self, corpus: Corpus) -> Evidence | None:
        """Return the best evidence about a corpus. A user's own table can match only by name."""
        names = [corpus.entry.name] if corpus.entry else _corpora_named_in(corpus.name)
        found = [evidence for evidence in self._evidence if evidence.corpus in names]
        if not found:
            return None
        best = max(found, key=lambda evidence: evidence.is_certain)
        if corpus.entry:
            return best
        reason = f"{best.reason}. Only its name suggests that {corpus.name} is that corpus"
        return Evidence(best.corpus, is_certain=False, reason=reason)


def _from_known_checkpoints(checkpoint: Checkpoint) -> Iterator[Evidence]:
    for known in known_checkpoints():
        for hub_id in known.models:
            if not _has_name_of(checkpoint, hub_id):
                continue
            source = known.source or f"https://huggingface.co/{hub_id}"
            has_other_owner = checkpoint.on_hub and checkpoint.name.casefold() != hub_id.casefold()
            reason = known.doubt or "its makers say so"
            if has_other_owner and not known.doubt:
                reason = f"it has the name of {hub_id}, whose makers used that corpus"
            is_certain = not (known.doubt or has_other_owner)
            for corpus in known.corpora:
                yield Evidence(corpus, is_certain, f"{reason} ({source})")


def _has_name_of(checkpoint: Checkpoint, hub_id: str) -> bool:
    """Match by the name after the slash, which a clone, a download and a mirror all keep."""
    owner, name = hub_id.casefold().split("/")
    if checkpoint.title.casefold().rpartition("/")[2] == name:
        return True
    folders = [part.casefold() for part in checkpoint.folder.resolve().parts]
    return f"models--{owner}--{name}" in folders  # as in the hub's cache


def _from_card(checkpoint: Checkpoint) -> Iterator[Evidence]:
    for dataset in _card_datasets(checkpoint):
        name = dataset.rpartition("/")[2]
        reason = f"its model card lists the dataset {dataset}"
        for corpus in _corpora_named_in(name):
            yield Evidence(corpus, is_certain=entry_named(name) is not None, reason=reason)


def _card_datasets(checkpoint: Checkpoint) -> list[str]:
    """Return the `datasets` in the front matter of README.md. A faulty card lists none."""
    if not checkpoint.has("README.md"):
        return []
    text = checkpoint.path("README.md").read_text(encoding="utf-8-sig", errors="replace")
    front_matter = _FRONT_MATTER.match(text)
    try:
        card = yaml.load(front_matter[1], yaml.BaseLoader) if front_matter else None
    except yaml.YAMLError:
        return []
    datasets = card.get("datasets") if isinstance(card, dict) else None
    listed = datasets if isinstance(datasets, list) else [datasets]
    return [dataset for dataset in listed if isinstance(dataset, str)]


def _corpora_named_in(name: str) -> list[str]:
    """List the catalogue's corpora that a name is, or that it has among its words.

    >>> _corpora_named_in("CREMA_D"), _corpora_named_in("ravdess_and_tess-16k")
    (['crema-d'], ['ravdess', 'tess'])
    >>> _corpora_named_in("asvp-esd-clean"), _corpora_named_in("common_voice_urdu")
    (['asvp-esd'], [])
    """
    if entry := entry_named(name):
        return [entry.name]
    by_key = {corpus_key(corpus): corpus for corpus in catalogue() if corpus not in _ORDINARY_WORDS}
    words = re.findall(r"[a-z0-9]+", name.casefold())
    found = []
    while words:
        n_words = 2 if "".join(words[:2]) in by_key else 1
        if corpus := by_key.get("".join(words[:n_words])):
            found.append(corpus)
        words = words[n_words:]
    return found
