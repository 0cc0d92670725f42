"""Each task done the stock way and ours, in one process, with the accuracy of both."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from tonebench.corpora.audit import Audit
from tonebench.corpora.corpus import grouped_by, groups_of, samples_of
from tonebench.corpora.inspection import inspect_clips
from tonebench.corpora.sampling import stratified_sample
from tonebench.errors import InputError
from tonebench.evaluation.scoring import overall, tabulate
from tonebench.keys import OURS, STOCK, STOCK_FEATURES
from tonebench.media.speech import trim_silence
from tonebench.metrics import means
from tonebench.metrics.transcripts import count_errors
from tonebench.models.normaliser import normalise_english
from tonebench.models.transcriber import Transcriber, language_of
from tonebench.protocols import holdout
from tonebench.protocols.part import Part
from tonebench.protocols.speed import machine, stock
from tonebench.records import comparison_table, score_table
from tonebench.systems.predictions import stacked
from tonebench.systems.probe import Probe
from tonebench.systems.ridge import TunedRidge


@contextmanager
def _empty_cache() -> Iterator[None]:
    before = os.environ.get("TONEBENCH_CACHE", "")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TONEBENCH_CACHE"] = scratch
        try:
            yield
        finally:
            os.environ["TONEBENCH_CACHE"] = before


def _timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def _race(
    usual: stock.Stock, ours: Callable[[pd.DataFrame], Any], clips: pd.DataFrame
) -> tuple[list[Any], Any, dict[str, Any]]:
    """Ours runs between the two halves of stock's, so a machine that drifts affects both alike.

    Its time includes checking each file, and writing a cache that starts empty.
    """
    usual.warm_up(clips)
    early, before = _timed(lambda: usual(clips[: len(clips) // 2]))
    with _empty_cache():
        checking = _timed(lambda: inspect_clips(clips))[1]
        found, seconds = _timed(lambda: ours(clips))
    late, after = _timed(lambda: usual(clips[len(clips) // 2 :]))
    times = {"stock": before + after, "ours": checking + seconds, "checking": checking}
    size = {"clips": len(clips), "audio": clips["duration"].sum(), "batch": usual.batch_size}
    return early + late, found, times | size


def features(model: str, checked: Audit, facts: Part, *, seed: int = 0) -> Part:
    """Both sides go from the files to a vector for each clip. Loading weights is not timed."""
    [probe], clips = holdout.open_systems(f"probe:{model}"), checked.clips
    assert isinstance(probe, Probe)
    probe.extractor([samples_of(next(clips.itertuples()))])
    theirs, ours, times = _race(stock.encoder(model), probe.features.matrix, clips)
    lengths = [len(trim_silence(samples_of(clip))) for clip in clips.itertuples()]
    precision, title = str(probe.extractor.recipe["precision"]), probe.name.removeprefix("probe:")
    rates = facts.provenance["machine"]["operations_a_second"]
    times["limit"] = machine.least_seconds(model, lengths, precision, rates)
    times["heard"] = sum(lengths) / 16_000

    def tuned(vectors: np.ndarray, train: pd.DataFrame) -> TunedRidge:
        return TunedRidge(seed).fit(vectors, train["label"].to_numpy(), groups_of(train).to_numpy())

    sides = {
        OURS: (ours, tuned),
        STOCK: (np.stack(theirs), lambda x, train: stock.classifier().fit(x, train["label"])),
        STOCK_FEATURES: (np.stack(theirs), tuned),
    }
    predictions = stacked(
        rows.assign(system=name, condition=f"model:{title}")
        for name, side in sides.items()
        for rows in _by_fold(checked, *side)
    )
    scores = tabulate(
        predictions,
        sorted(set(predictions["label"])),
        grouped_by(clips),
        "in-distribution",
        [overall],
    )
    return Part(
        scores[scores["metric"] == "uar"],
        holdout.compare(predictions).query("metric == 'uar'"),
        predictions,
        {
            "timings": pd.DataFrame(
                [{"task": "features", "model": title, "precision": precision} | times]
            )
        },
        provenance={f"encoder {title}": {"method": probe.method} | dict(probe.extractor.recipe)},
    )


def _by_fold(
    checked: Audit, vectors: np.ndarray, fit: Callable[..., Any]
) -> Iterator[pd.DataFrame]:
    assert checked.split
    clips = checked.clips
    rows = clips[["id", "label"]].assign(
        corpus=checked.corpus.name, group=groups_of(clips), status="ok"
    )
    for fold in checked.split.folds:
        train, test = (clips["id"].isin(side).to_numpy() for side in (fold.train, fold.test))
        answers = fit(vectors[train], clips[train]).predict(vectors[test])
        yield rows[test].assign(prediction=answers, fold=fold.name)


def transcription(model: str, checked: Audit, limit: int, *, seed: int = 0) -> Part:
    """On a sample of the clips of up to 30 s whose words are known."""
    clips = checked.clips.assign(text=checked.clips.get("text", ""))
    if limit < 0:
        raise InputError(f"asr_clips must be 0 or more, not {limit}.")
    clips = clips[clips["text"].fillna("").ne("") & (clips["duration"] <= 30)]
    if not limit or clips.empty:
        return Part()
    clips, transcriber = stratified_sample(clips, limit, seed), Transcriber(model)
    with _empty_cache():
        transcriber.transcripts(clips[:1])
    languages = set(map(language_of, clips.itertuples()))
    usual = stock.transcriber(model, languages.pop() if len(languages) == 1 else None)
    theirs, ours, times = _race(usual, transcriber.transcripts, clips)
    key = {"corpus": checked.corpus.name, "condition": f"model:{transcriber.title}"}
    key |= {
        "slice": "all",
        "metric": "wer",
        "grouped_by": grouped_by(clips),
        "exposure": "zero-shot",
    }
    rates, groups = {}, groups_of(clips)
    for name, heard in ((OURS, ours), (STOCK, theirs)):
        pairs = zip(clips["text"], heard, strict=True)
        counts = pd.DataFrame(
            [count_errors(*pair, normalise_english) for pair in pairs], clips.index
        )
        rates[name] = counts[0] / (words := counts[1].clip(lower=1))
    scores = [
        key | {"system": n} | means.mean(r, groups, (0, np.inf), words) for n, r in rates.items()
    ]
    gap = means.difference(rates[OURS] - rates[STOCK], groups, 1, words)
    row = {
        "task": "transcription",
        "model": transcriber.title,
        "precision": transcriber.recipe["precision"],
    }
    return Part(
        score_table(scores),
        comparison_table([key | {"system": OURS, "versus": {"system": STOCK}} | gap]),
        tables={"timings": pd.DataFrame([row | times])},
        provenance={"asr": transcriber.recipe},
    )


def scoring(encoded: Part, checked: Audit, *, seed: int = 0) -> Part:
    """From one system's predictions to their scores with intervals."""
    rows = encoded.predictions.query("system == @OURS").reset_index(drop=True)
    times = {
        "stock": _timed(lambda: stock.scores_with_intervals(rows, seed))[1],
        "ours": _timed(lambda: holdout.score(rows.assign(condition="none"), checked))[1],
    }
    row = {"task": "scoring", "model": "", "clips": len(rows), "draws": stock.BOOTSTRAP_DRAWS}
    return Part(tables={"timings": pd.DataFrame([row | times])})
