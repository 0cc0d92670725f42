"""How far a reply's words overlap a reference's, and how varied they are. All are fractions."""

import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from io import StringIO
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np
import pandas as pd

from tonebench.errors import InputError
from tonebench.metrics import means
from tonebench.metrics.transcripts import fix_punctuation, normalise
from tonebench.records import ScoreRow

if TYPE_CHECKING:
    from nltk.corpus.reader import WordNetCorpusReader

_ORDERS = 4
_REPLY_LENGTH = 2 * _ORDERS  # its column in `bleu_counts`
_SYSTEM_WORDNET = "/usr/share/wordnet"
_LEXICOGRAPHER_FILES = 45


def words(text: str) -> list[str]:
    return normalise(text).split()


def bleu_counts(replies: Iterable[str], references: Iterable[str]) -> np.ndarray:
    """Count each pair's matched n-grams and all its n-grams by order, and its two lengths."""
    from sacrebleu import BLEU

    scorer = BLEU(effective_order=True)
    counts = []
    for reply, reference in zip(replies, references, strict=True):
        score = scorer.sentence_score(fix_punctuation(reply), [fix_punctuation(reference)])
        counts.append([*score.counts, *score.totals, score.sys_len, score.ref_len])
    return np.array(counts, float)


def bleu(sums: np.ndarray, order: int = _ORDERS) -> np.ndarray:
    """Compute sacrebleu's corpus BLEU from the sum of rows of `bleu_counts`.

    >>> round(float(bleu(bleu_counts(["a b c d"], ["a b c e"]).sum(axis=0), order=1)), 6)
    0.75
    """
    from sacrebleu import BLEU

    def from_counts(row: np.ndarray) -> float:
        *ngrams, reply_length, reference_length = np.rint(row).astype(int).tolist()
        matched = ngrams[:order]
        totals = ngrams[_ORDERS : _ORDERS + order]
        score = BLEU.compute_bleu(
            matched, totals, reply_length, reference_length, "exp", max_ngram_order=order
        )
        return min(score.score / 100, 1.0)

    return np.apply_along_axis(from_counts, -1, sums)


def score_bleu(counts: np.ndarray, groups: pd.Series, order: int = _ORDERS) -> ScoreRow:
    """Score rows of `bleu_counts`. With no match of the longest n-grams there is no interval.

    A few matches can fall evenly on the groups by luck, so the standard error is at least what
    independent n-grams would give, with the orders' precisions moving together.
    """
    statistic = partial(bleu, order=order)
    sums = counts.sum(axis=0)
    matched = sums[:order]
    if not matched.all():
        return means.rate_of_sums(statistic, counts, groups) | {"low": np.nan, "high": np.nan}
    precisions = matched / sums[_ORDERS : _ORDERS + order]
    relative_errors = np.sqrt((1 - precisions) / matched)
    least_error = float(statistic(sums) * relative_errors.mean())
    return means.rate_of_sums(statistic, counts, groups, counts[:, _REPLY_LENGTH], least_error)


def compare_bleu(
    first: np.ndarray, second: np.ndarray, groups: pd.Series, tests: int, order: int = _ORDERS
) -> ScoreRow:
    """Test the gap in BLEU between two systems' rows of `bleu_counts` for the same references.

    The test is never more confident than by swapping the two systems' matches on each reply.
    """
    lengths = first[:, _REPLY_LENGTH] + second[:, _REPLY_LENGTH]
    statistic = partial(bleu, order=order)
    gaps = (first - second)[:, :order]
    matched = (first + second)[:, :order].sum(axis=0) / 2
    relative_gaps = (gaps / np.maximum(matched, 1)).mean(axis=1)
    item_error = float(
        statistic(first.sum(axis=0) + second.sum(axis=0)) * np.linalg.norm(relative_gaps)
    )
    return means.difference_of_sums(statistic, first, second, groups, tests, lengths, item_error)


def bleu_signature() -> str:
    from sacrebleu import BLEU

    scorer = BLEU()
    scorer.corpus_score(["a"], [["a"]])  # it has no signature until it has run
    return str(scorer.get_signature())


def overlap_f1(reply: Sequence[str], reference: Sequence[str]) -> float:
    """The F1 of the words that the two share, counting repeats.

    >>> overlap_f1(["yes", "yes", "yes"], ["yes", "please"])
    0.4
    """
    shared = (Counter(reply) & Counter(reference)).total()
    return 2 * shared / (len(reply) + len(reference)) if shared else 0.0


def distinct(replies: Iterable[Sequence[str]], n: int) -> float:
    """Distinct n-grams over all n-grams. None spans two replies, and without any it is NaN.

    >>> distinct([["a", "b", "a"], ["a"]], 1), distinct([["a"]], 2)
    (0.5, nan)
    """
    grams = [tuple(reply[i : i + n]) for reply in replies for i in range(len(reply) - n + 1)]
    return len(set(grams)) / len(grams) if grams else np.nan


def open_meteor() -> Callable[[Sequence[str], Sequence[str]], float]:
    """Return NLTK's METEOR, as a function of a reply's words and a reference's."""
    from nltk.translate.meteor_score import single_meteor_score

    score = partial(single_meteor_score, wordnet=wordnet(os.environ.get("WNSEARCHDIR", "")))
    return lambda reply, reference: score(reference, reply)


@cache
def wordnet(folder: str = "") -> "WordNetCorpusReader":
    """Open the WordNet in a folder. Without one, open NLTK's, or else the operating system's."""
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


def _wordnet_in(folder: str) -> "WordNetCorpusReader":
    import nltk
    from nltk.corpus.reader import WordNetCorpusReader

    class SynonymReader(WordNetCorpusReader):
        """Does without two things that synonyms do not need, and that Debian's WordNet lacks."""

        def open(self, file: str) -> IO[str]:
            if file == "lexnames":
                return StringIO("".join(f"{n} file{n} 0\n" for n in range(_LEXICOGRAPHER_FILES)))
            return super().open(file)

        def map_wn(self, version: str = "") -> None:
            return None

    folder = os.path.realpath(folder)
    nltk.data.path.append(folder)  # NLTK reads from no other place
    with warnings.catch_warnings(action="ignore"):  # of the other languages that it will lack
        return SynonymReader(folder, None)
