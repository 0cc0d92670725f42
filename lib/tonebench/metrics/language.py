"""How far a reply's words overlap a reference's, and how varied they are. All are fractions."""

import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np

from tonebench.errors import InputError
from tonebench.metrics.transcripts import fix_punctuation, normalise

MIN_MATCHES = 10  # of its longest n-grams, for BLEU to be more than its smoothing

_ORDERS = 4
_SYSTEM_WORDNET = "/usr/share/wordnet"
_LEXICOGRAPHER_FILES = 45


def words(text: str) -> list[str]:
    return normalise(text).split()


def bleu_counts(replies: Iterable[str], references: Iterable[str]) -> np.ndarray:
    """For each pair: matched n-grams and all n-grams of each order, and the two lengths."""
    from sacrebleu import BLEU

    scorer = BLEU(effective_order=True)
    pairs = zip(map(fix_punctuation, replies), map(fix_punctuation, references), strict=True)
    scores = (scorer.sentence_score(reply, [reference]) for reply, reference in pairs)
    return np.array([[*s.counts, *s.totals, s.sys_len, s.ref_len] for s in scores], float)


def bleu(sums: np.ndarray, order: int = _ORDERS) -> np.ndarray:
    """sacrebleu's corpus BLEU, from those counts added up.

    >>> round(float(bleu(bleu_counts(["a b c d"], ["a b c e"]).sum(axis=0), order=1)), 6)
    0.75
    """
    from sacrebleu import BLEU

    def one(row: np.ndarray) -> float:
        counts = np.rint(row).astype(int).tolist()
        matched, totals, (length, wanted) = counts[:order], counts[_ORDERS:][:order], counts[-2:]
        score = BLEU.compute_bleu(matched, totals, length, wanted, "exp", max_ngram_order=order)
        return min(score.score / 100, 1.0)

    return np.apply_along_axis(one, -1, sums)


def bleu_signature() -> str:
    from sacrebleu import BLEU

    (scorer := BLEU()).corpus_score(["a"], [["a"]])  # it has no signature until it has run
    return str(scorer.get_signature())


def overlap_f1(reply: Sequence[str], reference: Sequence[str]) -> float:
    """
    >>> overlap_f1(["yes", "yes", "yes"], ["yes", "please"])
    0.4
    """
    shared = (Counter(reply) & Counter(reference)).total()
    return shared and 2 * shared / (len(reply) + len(reference))


def distinct(replies: Iterable[Sequence[str]], n: int) -> float:
    """Distinct n-grams over all n-grams. None spans two replies, and without any it is NaN.

    >>> distinct([["a", "b", "a"], ["a"]], 1), distinct([["a"]], 2)
    (0.5, nan)
    """
    grams = [tuple(reply[i : i + n]) for reply in replies for i in range(len(reply) - n + 1)]
    return len(set(grams)) / len(grams) if grams else np.nan


def open_meteor() -> Callable[[Sequence[str], Sequence[str]], float]:
    """NLTK's METEOR of a reply's words against a reference's."""
    from nltk.translate.meteor_score import single_meteor_score

    score = partial(single_meteor_score, wordnet=wordnet(os.environ.get("WNSEARCHDIR", "")))
    return lambda reply, reference: score(reference, reply)


@cache
def wordnet(folder: str = "") -> Any:
    """The one in that folder; without a folder NLTK's own, or else the system's."""
    from nltk.corpus import wordnet as downloaded

    if not folder:
        try:
            downloaded.ensure_loaded()
            return downloaded
        except LookupError:
            folder = _SYSTEM_WORDNET
    if not Path(folder, "index.noun").is_file():
        raise InputError(
            "METEOR needs WordNet, which is missing. Run `python -m nltk.downloader wordnet` or "
            "`apt install wordnet-base`, or set WNSEARCHDIR to the folder with its index.noun."
        )
    return _wordnet_in(folder)


def _wordnet_in(folder: str) -> Any:
    import nltk
    from nltk.corpus.reader import WordNetCorpusReader

    class Reader(WordNetCorpusReader):
        """Without two things that synonyms do not need, and that Debian's WordNet lacks."""

        def open(self, file: str) -> Any:
            if file == "lexnames":
                return StringIO("".join(f"{n} file{n} 0\n" for n in range(_LEXICOGRAPHER_FILES)))
            return super().open(file)

        def map_wn(self, version: str = "") -> None:
            return None

    nltk.data.path.append(folder := os.path.realpath(folder))  # NLTK reads from no other place
    with warnings.catch_warnings(action="ignore"):  # of the other languages that it will lack
        return Reader(folder, None)
