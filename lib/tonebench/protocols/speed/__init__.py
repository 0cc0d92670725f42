"""The steps of the comparison of speed, which `notebooks/speed.ipynb` joins.

Each task is done the stock way and tonebench's way in one process, and both results are scored.
Whatever needs torch is imported inside a step, before anything is timed. The examples build on each
other, in the notebook's order.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from tonebench.corpora.audit import Audit
from tonebench.corpora.corpus import Corpus, grouped_by, groups_of, samples_of
from tonebench.corpora.sampling import stratified_sample
from tonebench.errors import InputError
from tonebench.evaluation.fitting import fit_and_predict
from tonebench.evaluation.recording import record_run
from tonebench.evaluation.scoring import label_scores, score_systems
from tonebench.media.audio import SAMPLE_RATE
from tonebench.media.speech import trim_silence
from tonebench.metrics import declare, means
from tonebench.metrics.transcripts import count_errors
from tonebench.protocols import holdout
from tonebench.protocols.holdout import audit
from tonebench.records import Finding, Record, comparison_table, score_table
from tonebench.systems.probe import RidgeProbe

__all__ = [
    "audit",
    "features",
    "processor",
    "record",
    "sampled",
    "scoring",
    "transcription",
    "whole_run",
]

# The systems in this benchmark's scores.
TONEBENCH = "tonebench"
STOCK = "stock"
STOCK_FEATURES = "stock features, our probe"

declare("wer", "WER", higher_is_better=False)

_DEMO_CLIPS = 24
_COLUMNS = ["id", "label", "corpus", "group", "status", "prediction", "fold", "system"]


def sampled(corpus: Corpus, clips: int | None, seed: int = 0) -> Corpus:
    """Take a stratified sample of a corpus, with a finding that says so.

    Args:
        corpus: What `tonebench.load` returns.
        clips: How many to take. With None, all; or of the demo, few enough for stock to take under
            a minute.
        seed: The seed of the sample.

    Returns:
        The corpus with only those clips.

    Example:
        ```python
        corpus = speed.sampled(tonebench.load("demo"), 16)
        audit = speed.audit(corpus, "speakers:5")
        ```
    """
    if clips is not None and clips < 1:
        raise InputError(f"clips must be 1 or more, not {clips}.")
    corpus.require_one_label()
    limit = clips or (_DEMO_CLIPS if corpus.name == "demo" else len(corpus.clips))
    if limit >= len(corpus.clips):
        return corpus
    message = f"This is a sample of {limit:,} of {len(corpus.clips):,} clips."
    findings = (*corpus.findings, Finding("not_comparable", "warning", corpus.name, message))
    sample = stratified_sample(corpus.clips, limit, seed).reset_index(drop=True)
    return replace(corpus, clips=sample, findings=findings)


def processor() -> Record:
    """Name this machine's processor, and measure how fast it multiplies matrices.

    Returns:
        A record whose provenance describes the `machine`.

    Example:
        ```python
        machine = speed.processor()
        machine.provenance["machine"]
        ```
    """
    from tonebench.protocols.speed import machine

    return Record(provenance={"machine": machine.describe()})


def features(model: str, checked: Audit, facts: Record, *, seed: int = 0) -> Record:
    """Time both sides from the files to a vector for each clip. Loading weights is not timed.

    Args:
        model: A speech encoder's hub id or folder.
        checked: What `audit` returns.
        facts: What `processor` returns.
        seed: The seed of the probe.

    Returns:
        The table `timings`, and the UAR that each side's vectors give on held-out folds.

    Example:
        ```python
        encoded = speed.features("openai/whisper-tiny", audit, machine)
        encoded.tables["timings"]
        ```
    """
    from tonebench.protocols.speed import machine, stock

    [probe] = holdout.open_systems(f"probe:{model}")
    assert isinstance(probe, RidgeProbe)
    clips = checked.clips
    probe.extractor([samples_of(next(clips.itertuples()))])  # loads the weights
    stock_model = stock.encoder(model)
    stock_vectors, vectors, timing = stock.time_both(stock_model, probe.features.matrix, clips)

    title = probe.name.removeprefix("probe:")
    precision = str(probe.extractor.recipe["precision"])
    lengths = [len(trim_silence(samples_of(clip))) for clip in clips.itertuples()]
    rates = facts.provenance["machine"]["operations_a_second"]
    timing["limit"] = machine.min_seconds(model, lengths, precision, rates)
    timing["heard"] = sum(lengths) / SAMPLE_RATE
    row = {"task": "features", "model": title, "precision": precision, **timing}

    systems = [
        stock.VectorClassifier(TONEBENCH, clips["id"], vectors, is_stock=False),
        stock.VectorClassifier(STOCK, clips["id"], stock_vectors, is_stock=True),
        stock.VectorClassifier(STOCK_FEATURES, clips["id"], stock_vectors, is_stock=False),
    ]
    predictions = fit_and_predict(systems, checked, seed=seed).predictions
    row["stock_classifier"] = systems[1].seconds
    predictions = predictions[_COLUMNS].assign(condition=f"model:{title}")
    scores = score_systems(predictions, [label_scores], grouped_by(clips))
    return Record(
        scores=scores.query("metric == 'uar'"),
        comparisons=holdout.compare(predictions).query("metric == 'uar'"),
        predictions=predictions,
        tables={"timings": pd.DataFrame([row])},
        provenance={f"encoder {title}": {"method": probe.method, **probe.extractor.recipe}},
    )


def transcription(model: str, checked: Audit, limit: int, *, seed: int = 0) -> Record:
    """Time both sides' transcripts of clips of up to 30 s whose words are known.

    Args:
        model: A Whisper model's hub id or folder.
        checked: What `audit` returns.
        limit: The size of a stratified sample of those clips.
        seed: The seed of the sample.

    Returns:
        The table `timings` and each side's word error rate, or with no clips, an empty record.

    Example:
        ```python
        transcribed = speed.transcription("openai/whisper-tiny", audit, 2)
        transcribed.table("wer", intervals=True)
        ```
    """
    from tonebench.models.normaliser import normalise_english
    from tonebench.models.transcriber import Transcriber, language_of
    from tonebench.protocols.speed import stock

    if limit < 0:
        raise InputError(f"asr_clips must be 0 or more, not {limit}.")
    clips = checked.clips.assign(text=checked.clips.get("text", ""))
    clips = clips[clips["text"].fillna("").ne("") & (clips["duration"] <= 30)]
    if not limit or clips.empty:
        return Record()
    clips = stratified_sample(clips, limit, seed)
    transcriber = Transcriber(model)
    with stock.empty_cache():
        transcriber.transcripts(clips[:1])  # loads the weights
    languages = set(map(language_of, clips.itertuples()))
    stock_model = stock.transcriber(model, languages.pop() if len(languages) == 1 else None)
    stock_texts, texts, timing = stock.time_both(stock_model, transcriber.transcripts, clips)
    precision = transcriber.recipe["precision"]
    row = {"task": "transcription", "model": transcriber.title, "precision": precision, **timing}

    key = {
        "corpus": checked.corpus.name,
        "condition": f"model:{transcriber.title}",
        "slice": "all",
        "metric": "wer",
        "grouped_by": grouped_by(clips),
        "exposure": "zero-shot",
    }
    groups = groups_of(clips)
    rates = {}
    scores = []
    for system, transcripts in ((TONEBENCH, texts), (STOCK, stock_texts)):
        pairs = zip(clips["text"], transcripts, strict=True)
        counts = [count_errors(*pair, normalise_english) for pair in pairs]
        errors = pd.DataFrame(counts, clips.index, ["edits", "words"])
        words = errors["words"].clip(lower=1)
        rates[system] = errors["edits"] / words
        wer = means.mean(rates[system], groups, (0, np.inf), words)
        scores.append({**key, "system": system, **wer})
    gap = means.difference(rates[TONEBENCH] - rates[STOCK], groups, 1, words)
    comparison = {**key, "system": TONEBENCH, "versus": {"system": STOCK}, **gap}
    return Record(
        findings=transcriber.findings(clips, checked.corpus.name),
        scores=score_table(scores),
        comparisons=comparison_table([comparison]),
        tables={"timings": pd.DataFrame([row])},
        provenance={"asr": transcriber.recipe},
    )


def scoring(encoded: Record, checked: Audit, *, seed: int = 0) -> Record:
    """Time both sides from one system's predictions to its scores with intervals.

    Args:
        encoded: What `features` returns.
        checked: What `audit` returns.
        seed: The seed of stock's bootstrap.

    Returns:
        The table `timings`.

    Example:
        ```python
        scored = speed.scoring(encoded, audit)
        ```
    """
    from tonebench.protocols.speed import stock

    rows = encoded.predictions[encoded.predictions["system"] == TONEBENCH].reset_index(drop=True)
    row = {"task": "scoring", "model": "", "clips": len(rows), "draws": stock.BOOTSTRAP_DRAWS}
    _, row["stock"] = stock.timed(lambda: stock.bootstrap_intervals(rows, seed))
    _, row["ours"] = stock.timed(lambda: holdout.score(rows.assign(condition="none"), checked))
    return Record(tables={"timings": pd.DataFrame([row])})


def whole_run(model: str, encoded: Record, checked: Audit) -> Record:
    """Time `tonebench evaluate` from the command to the page, with an empty cache and again.

    Args:
        model: The encoder that `encoded` is about.
        encoded: What `features` returns.
        checked: What `audit` returns.

    Returns:
        The table `whole_run`. Stock's time is that of its features, classifier and intervals.

    Example:
        ```python
        whole = speed.whole_run("openai/whisper-tiny", encoded, audit)
        whole.tables["whole_run"]
        ```
    """
    from tonebench.protocols.speed import command, stock

    [timing] = encoded.tables["timings"].to_dict("records")
    rows = encoded.predictions[encoded.predictions["system"] == STOCK].reset_index(drop=True)
    _, intervals = stock.timed(lambda: stock.bootstrap_intervals(rows, 0))
    cold, warm = command.time_evaluate(checked.clips, f"probe:{model}")
    row = {
        "model": timing["model"],
        "cold": cold,
        "warm": warm,
        "stock_features": timing["stock"],
        "stock": timing["stock"] + timing["stock_classifier"] + intervals,
    }
    return Record(tables={"whole_run": pd.DataFrame([row])})


def record(checked: Audit, parts: Iterable[Record], *, parameters: Mapping[str, object]) -> Record:
    """Gather the steps' results with the corpus's findings and provenance.

    Args:
        checked: What `audit` returns.
        parts: What `processor`, `features`, `transcription`, `scoring` and `whole_run` return.
        parameters: The notebook's.

    Returns:
        The record from which `tonebench.Result` makes the report.

    Example:
        ```python
        record = speed.record(audit, [machine, encoded, transcribed, scored], parameters={})
        tonebench.Result(record).save("reports/mine")
        ```
    """
    corpus = Record(findings=checked.findings, provenance=checked.provenance())
    run = record_run("speed", [corpus, *parts], parameters)
    return replace(run, predictions=pd.DataFrame()) if run.aggregates_only else run
