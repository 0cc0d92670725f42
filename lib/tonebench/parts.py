"""The parts of an evaluation, to take out and use elsewhere: features and folds."""

import os

import numpy as np
import pandas as pd

from tonebench.corpora import checks, splits
from tonebench.corpora.audit import audit_corpus, lacks_audio, without_audio
from tonebench.corpora.inspection import inspect_clips
from tonebench.corpora.locate import CorpusSource, load_corpus
from tonebench.corpora.own_table import LoadOptions
from tonebench.errors import InputError
from tonebench.progress import say
from tonebench.report.parameters import as_int, as_text
from tonebench.systems.feature_tables import FeatureSource, Layers, check_features, open_features
from tonebench.wording import printable


def features(
    corpus: CorpusSource,
    source: FeatureSource,
    *,
    layers: Layers = None,
    skip_unreadable: bool = False,
) -> pd.DataFrame:
    """Compute a vector for each clip, or read it from the cache. A `Probe` gets these very ones.

    Args:
        corpus: A name, a folder, a table's file, a DataFrame, or what `load` returns.
        source: A speech encoder's hub id or folder; `acoustic`, `mfcc` or `egemaps`; a function
            from 16 kHz mono samples to a vector; or a DataFrame indexed by clip id.
        layers: An encoder's layers, as a number, a list or `all`. 0 is the input of the first, and
            -1 the output of the last. By default, those of `probe:MODEL`.
        skip_unreadable: Whether to give an unreadable file a row of NaN, and go on.

    Returns:
        A row for each clip of the corpus, in its order and indexed by id.

    Example:
        >>> features("demo", "acoustic").shape
        (240, 79)
    """
    check_features(source, layers)
    data = load_corpus(corpus)
    table = open_features(source, layers)
    if isinstance(source, pd.DataFrame):
        return table.frame(without_audio(data.clips))
    clips = data.clips.assign(**inspect_clips(data.clips))
    is_readable = clips["problem"] == ""
    for finding in checks.check_readable(data.name, clips[~is_readable], [], skipped=False):
        if not (skip_unreadable and is_readable.any()):
            raise InputError(f"{data.name}: {finding.message} Repair them, or skip_unreadable.")
        say(printable(f"warning: {finding.message}"))
    return table.frame(clips[is_readable]).reindex(clips["id"])


def folds(
    corpus: CorpusSource,
    split: str | os.PathLike[str] = splits.DEFAULT,
    *,
    seed: int = 0,
    skip_unreadable: bool = False,
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Audit a corpus, print its errors and warnings, and return the folds that `evaluate` uses.

    A clip without a label, a sound or a known speaker is in no fold.

    Args:
        corpus: A name, a folder, a table's file, a DataFrame, or what `load` returns.
        split: `speakers:K`, `speakers:all`, `random:K`, `column`, `emobox`, or an EmoBox folder.
        seed: The seed of the folds.
        skip_unreadable: Whether to leave unreadable files out, and go on.

    Returns:
        Each fold's training and test positions among the corpus's clips: scikit-learn's `cv`.

    Example:
        >>> [len(test) for train, test in folds("demo", "speakers:2")]
        [120, 120]
    """
    split = as_text("split", split)
    seed = as_int("seed", seed)
    splits.parse_split(split, seed)
    data = load_corpus(corpus, LoadOptions(split=split))
    audit = audit_corpus(data, split, seed, skip_unreadable, audio=not lacks_audio(data))
    audit.require_usable()
    for finding in audit.findings:
        if finding.severity != "info":
            say(printable(f"{finding.severity}: {finding.message}"))
    assert audit.split
    ids = data.clips["id"]
    return [
        (np.flatnonzero(ids.isin(fold.train)), np.flatnonzero(ids.isin(fold.test)))
        for fold in audit.split.folds
    ]
