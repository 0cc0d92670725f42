"""Opening a finished system, running it over unlabelled audio, and recording what it said."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from tonebench.corpora.audit import Audit
from tonebench.corpora.corpus import Corpus
from tonebench.corpora.inspection import inspect_clips
from tonebench.corpora.targets import TARGET, Targets, read_targets
from tonebench.corpora.unlabelled import AudioSource, is_array, open_audio
from tonebench.errors import InputError
from tonebench.evaluation.fitting import require_task
from tonebench.evaluation.predictions import confidence_of
from tonebench.evaluation.recording import record_run, record_systems, without_unused
from tonebench.labels import class_key
from tonebench.progress import Bar, inner_bars_hidden
from tonebench.protocols.holdout.arguments import certain_needs
from tonebench.protocols.predict import checks, figure
from tonebench.protocols.predict.columns import FIRST_COLUMNS, LAST_COLUMNS, targets_in
from tonebench.protocols.predict.timeline import Cutting, find_clips, with_audio
from tonebench.records import Finding, Json, Record, by_severity
from tonebench.report.parameters import as_bool, as_list
from tonebench.systems.registry import SystemSource, check_specifications, open_systems
from tonebench.systems.specification import PYTHON
from tonebench.systems.system import Predictor, System
from tonebench.wording import listing

_CLIPS_AT_ONCE = 5000  # which bounds the features that are in memory
_STRETCH_LIMITS = (3, 30)  # in seconds, whatever the length of the training clips


@dataclass(frozen=True, eq=False, repr=False)
class Predictions:
    """What a system said about some audio.

    Attributes:
        rows: The table that `tonebench.predict` returns.
        findings: What a reader should know before believing it.
        provenance: What the audio was, and how it was cut.
        tables: Each drawn recording's waveform and probabilities over time, for the page.
    """

    rows: pd.DataFrame
    findings: list[Finding]
    provenance: Json
    tables: dict[str, pd.DataFrame]

    def __repr__(self) -> str:
        counts = self.rows["status"].value_counts()
        lines = [listing((f"{rows:,} {status}" for status, rows in counts.items()), limit=10)]
        lines += [f"{finding.severity}: {finding.message}" for finding in self.findings]
        return "\n".join(lines)


def open_system(system: SystemSource | None) -> System:
    """Open a system that needs no training, and refuse one that does.

    Args:
        system: A saved system's folder, text such as `classifier:MODEL`, or a function.

    Returns:
        The system. No weights are loaded yet.

    Example:
        ```python
        model = predict.open_system("systems/emodb")
        ```
    """
    if system is None or isinstance(system, list | tuple | Mapping):
        raise InputError("Name one system, such as a folder that `tonebench train` saved.")
    [spec] = check_specifications([system])
    if not certain_needs([spec]).folds:
        [opened] = open_systems([system])
        if not opened.learns:
            return opened
    if spec.kind != PYTHON:
        raise InputError(
            f"{spec.name} has not been trained. Run `tonebench train CORPUS -m "
            f"{shlex.quote(str(system))} --out FOLDER`, and then predict with `-m FOLDER`."
        )
    raise InputError(
        f"{spec.name} has not been trained. Save it with `tonebench.train(corpus, system, "
        "folder)`, and predict with that folder. If it cannot be saved, fit it yourself, and give "
        "predict a function from samples to its answer."
    )


def run(
    audio: AudioSource,
    system: System,
    *,
    timeline: bool = False,
    window: float | None = None,
    hop: float | None = None,
    channels: bool = False,
    classes: str | Sequence[str] | None = None,
    rate: int | None = None,
    target: Targets = None,
) -> Predictions:
    """Ask a system about each clip, or about each stretch of speech.

    Args:
        audio: As for `tonebench.predict`, as are the options.
        system: What `open_system` returned.
        timeline: Whether to find the speech, and cut it at pauses.
        window: The length in seconds of fixed windows, in place of that.
        hop: The seconds from one window's start to the next.
        channels: Whether to take each channel on its own.
        classes: The classes to offer a language model.
        rate: The sample rate of an array.
        target: The ratings that a function gives.

    Returns:
        The `rows`, with their `findings`.

    Example:
        ```python
        predict.run("interview.wav", model, timeline=True).rows
        ```
    """
    cutting = read_cutting(timeline, window, hop, channels)
    targets = list(read_targets(target) or system.targets)
    predictor = _without_training(system, classes, targets)
    with open_audio(audio, rate) as corpus:
        if cutting is None:
            clips = _inspect(corpus.clips)
            if not system.uses_test_audio:  # or a name would be taken for a training speaker's
                clips = clips.drop(columns="speaker", errors="ignore")
            answers = _answer_clips(clips[clips["status"] == "ok"], system, predictor)
        else:
            cutting = _like_training_clips(cutting, system)
            clips = find_clips(corpus.clips, cutting)
            speech = clips[clips["status"] == "ok"]
            if system.uses_test_audio:
                speech = speech.assign(speaker=_speakers_of(speech, corpus.clips))
            batches = with_audio(speech, corpus.clips, cutting)
            answers = _answer_stretches(batches, len(speech), system, predictor)
        if answers:
            answered = pd.concat(answers)
            clips = pd.concat([answered, clips.drop(answered.index)])

        rows = _arrange(clips, cutting, targets)
        findings = list(checks.check_rows(corpus.name, system, rows, is_timeline=bool(cutting)))
        if answers:
            findings += system.findings(Audit(corpus, answered, None, []), answered)
        tables = figure.page_tables(rows, corpus.clips) if cutting else {}
    if is_array(audio):
        rows = rows.assign(path=None)
    provenance = _provenance(corpus, system, rows, cutting)
    return Predictions(rows, by_severity(findings), provenance, tables)


def read_cutting(timeline: object, window: object, hop: object, channels: object) -> Cutting | None:
    """Return how to cut recordings, or None to take each whole. Each option implies a timeline."""
    cutting = Cutting.checked(window, hop, as_bool("channels", channels))
    is_timeline = as_bool("timeline", timeline) or cutting.window or cutting.channels
    return cutting if is_timeline else None


def _without_training(
    system: System, classes: str | Sequence[str] | None, targets: list[str]
) -> Predictor:
    """Get a finished system ready. All that it takes from a fit is the classes or the targets."""
    names = [str(name).strip() for name in as_list("classes", [] if classes is None else classes)]
    if names and not system.needs_classes:
        raise InputError(f"{system.name} has classes of its own. classes is for a language model.")
    if targets:
        require_task(system, targets)
        no_clips = pd.DataFrame(columns=[*targets, *(TARGET + t for t in targets)], dtype=float)
        return system.fit(no_clips, seed=0)
    if system.needs_classes:
        if not names and system.saved:
            names = system.saved.description["classes"]
        if len(names) < 2 or len(set(map(class_key, names))) < len(names):
            raise InputError(
                f"{system.name} has to be told two or more different classes to choose from, as "
                "in --classes angry,happy,neutral,sad (the parameter classes)."
            )
    return system.fit(pd.DataFrame({"label": names}), seed=0)


def _like_training_clips(cutting: Cutting, system: System) -> Cutting:
    seconds = system.saved.description.get("clip_seconds") if system.saved else None
    if seconds is None:
        return cutting
    return replace(cutting, max_seconds=float(np.clip(seconds, *_STRETCH_LIMITS)))


def _inspect(recordings: pd.DataFrame) -> pd.DataFrame:
    """Decode each clip. Those to predict get the status `ok`."""
    clips = recordings.join(inspect_clips(recordings))
    is_readable = clips["problem"] == ""
    clips["silent"] = clips["silent"].eq(True)
    clips["status"] = np.select([~is_readable, clips["silent"]], ["unreadable", "silent"], "ok")
    clips["reason"] = clips["problem"].mask(is_readable)
    return clips


def _answer_clips(clips: pd.DataFrame, system: System, predictor: Predictor) -> list[pd.DataFrame]:
    size = max(len(clips), 1) if system.uses_test_audio else _CLIPS_AT_ONCE
    starts = range(0, len(clips), size)
    return [_answer(clips[start : start + size], system, predictor) for start in starts]


def _speakers_of(stretches: pd.DataFrame, recordings: pd.DataFrame) -> pd.Series:
    """Take each channel for one speaker: of the table's speaker if any, else of the recording."""
    names = recordings.get("speaker", recordings["id"]).set_axis(recordings["id"])
    channels = (", channel " + stretches["channel"].astype("str")).fillna("")
    return stretches["recording"].map(names).fillna("unknown") + channels


def _answer_stretches(
    batches: Iterable[pd.DataFrame], total: int, system: System, predictor: Predictor
) -> list[pd.DataFrame]:
    """Go through a timeline's batches under one bar, in place of the system's own for each."""
    answers = []
    waiting = []
    with Bar(total=total, desc=system.name, delay=1) as bar, inner_bars_hidden():
        for batch in batches:
            if system.uses_test_audio:  # its features wait in the cache, until all are there
                system.prepare(batch)
                waiting.append(batch.drop(columns="render"))
            else:
                answers.append(_answer(batch, system, predictor))
            bar.update(len(batch))
    if waiting:
        answers.append(_answer(pd.concat(waiting), system, predictor))
    return answers


def _answer(clips: pd.DataFrame, system: System, predictor: Predictor) -> pd.DataFrame:
    """Return the clips with the system's answers, and without their audio."""
    answers = predictor.predict(clips)
    distances = system.distances(clips)
    if distances is not None:
        answers = answers.assign(distance=distances)
    return clips.drop(columns=["status", "render"], errors="ignore").join(answers)


def _arrange(clips: pd.DataFrame, cutting: Cutting | None, targets: list[str]) -> pd.DataFrame:
    """Keep the documented columns, in their order and with their types."""
    rows = clips.sort_index()
    rows = rows.reindex(columns=rows.columns.union([*FIRST_COLUMNS, *targets]))
    rows["confidence"] = confidence_of(rows)
    if cutting is None:
        rows["end"] = rows["end"].fillna(rows["duration"])
        rows["start"] = rows["start"].mask(rows["start"].isna() & rows["end"].notna(), 0)
    elif not cutting.channels:
        del rows["channel"]
    if "distance" in rows:
        is_far = (rows["distance"] > 1).astype("boolean")
        rows["out_of_distribution"] = is_far.mask(rows["distance"].isna())
    probabilities = sorted(rows.filter(regex="^p_"))
    rows = rows.filter([*FIRST_COLUMNS, *probabilities, *targets, *LAST_COLUMNS])
    texts = dict.fromkeys(["id", "status", "prediction", "reason"], "str")
    rows = rows.astype({"start": float, "end": float, **texts}).reset_index(drop=True)
    return rows.drop(columns=["prediction", "confidence"]) if targets else rows


def _provenance(
    corpus: Corpus, system: System, rows: pd.DataFrame, cutting: Cutting | None
) -> Json:
    entry = corpus.entry
    provenance: Json = {
        "corpus": {
            "name": corpus.name,
            "title": corpus.title,
            "task": "unlabelled",
            "recordings": len(corpus.clips),
            "rows": len(rows),
            "licence": entry.licence if entry else None,
            "credit": entry.credit if entry else None,
        },
        "timeline": vars(cutting) if cutting else None,
    }
    if targets := targets_in(rows):
        provenance["corpus"]["targets"] = targets
    if system.saved:
        provenance["training"] = system.saved.summary()
    return provenance


def record(predictions: Predictions, system: System, *, parameters: Mapping[str, object]) -> Record:
    """Gather what the page shows. Paths lose their folders, so that it can be published.

    Args:
        predictions: What `run` returned.
        system: The system that it was given.
        parameters: The notebook's parameters.

    Returns:
        The record, for `tonebench.Result`.

    Example:
        ```python
        tonebench.Result(predict.record(predictions, model, parameters={}))
        ```
    """
    rows = predictions.rows
    names = rows["path"].map(lambda path: Path(path).name, na_action="ignore")
    tables = {"answers": _count_answers(rows)}
    if targets := targets_in(rows):
        tables["targets"] = rows[targets].describe().T.reset_index(names="target")
    if not parameters.get("aggregates_only"):
        tables |= predictions.tables
    own = Record(
        predictions=rows.assign(path=names),
        findings=predictions.findings,
        provenance=predictions.provenance,
        tables=tables,
    )
    return record_run(
        "predict", [own, record_systems([system])], without_unused(parameters, "target")
    )


def _count_answers(rows: pd.DataFrame) -> pd.DataFrame:
    """Count the rows of each status and class."""
    rows = rows.reindex(columns=rows.columns.union(FIRST_COLUMNS)).assign(
        seconds=rows["end"] - rows["start"],
        out_of_distribution=rows.get("out_of_distribution", np.nan),
    )
    answers = rows.groupby(["status", "prediction"], dropna=False).agg(
        rows=("id", "size"),
        seconds=("seconds", "sum"),
        confidence=("confidence", "mean"),
        out_of_distribution=("out_of_distribution", "mean"),
    )
    return answers.astype({"out_of_distribution": float}).reset_index()
