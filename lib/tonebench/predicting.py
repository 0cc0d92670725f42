"""`predict`: a finished system's answers for audio that has no labels."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

from tonebench.corpora.targets import Targets, read_targets
from tonebench.corpora.unlabelled import AudioSource, open_audio
from tonebench.models.cluster import check_scheduler, use_scheduler
from tonebench.progress import say
from tonebench.protocols.predict import export, steps
from tonebench.systems.registry import SystemSource
from tonebench.wording import printable

if TYPE_CHECKING:
    from distributed import Client
    from distributed.deploy import Cluster


def predict(
    audio: AudioSource,
    system: SystemSource,
    timeline: bool = False,
    *,
    window: float | None = None,
    hop: float | None = None,
    channels: bool = False,
    classes: str | Sequence[str] | None = None,
    rate: int | None = None,
    target: Targets = None,
    out: export.Destinations = None,
    scheduler: "str | Client | Cluster | None" = None,
) -> pd.DataFrame:
    """Apply a finished system to audio, and print any warnings. Answers are cached as they come.

    Args:
        audio: Audio or video files, folders of them, a corpus, a table with `path` and perhaps
            `start` and `end`, or `(samples, rate)`.
        system: One that needs no training: a folder that `train` saved, `classifier:MODEL`, a
            speech LLM, an endpoint, or a function from 16 kHz mono samples to its answer.
        timeline: Whether to find the speech in each recording, and cut it at pauses.
        window: For a timeline in fixed windows instead, their length in seconds.
        hop: The seconds from one window's start to the next. By default, their length.
        channels: Whether to make a timeline of each channel on its own, as for a call.
        classes: The classes that a language model may choose from.
        rate: The sample rate, if `audio` is a bare array.
        target: The ratings that a function gives. A saved system or a checkpoint knows its own.
        out: A file to write too, or several: `.csv`, `.parquet`, `.jsonl`, `.txt` for Audacity, or
            `.TextGrid`. With `{id}` in its name, one is written for each recording.
        scheduler: Dask, to spread the model's work: `local:N`, an address, a cluster or a client.

    Returns:
        A row for each clip, stretch or window, with `id`, `path`, `start`, `end`, `status`,
        `prediction`, `confidence` and `p_<class>`, or else a column for each rating. Only a row
        whose status is `ok` has an answer. A saved probe adds `distance` and `out_of_distribution`.

    Example:
        >>> rows = predict("demo", lambda samples: "angry" if samples.std() > 0.1 else "sad")
        >>> len(rows), set(rows["status"])
        (240, {'ok'})
    """
    steps.read_cutting(timeline, window, hop, channels)
    check_scheduler(scheduler)
    with open_audio(audio, rate) as corpus:
        recordings = corpus.clips["id"]
    opened = steps.open_system(system)
    export.plan_files(out, recordings, read_targets(target) or opened.targets)

    try:
        if scheduler is not None:
            use_scheduler(scheduler)
        predictions = steps.run(
            audio,
            opened,
            timeline=timeline,
            window=window,
            hop=hop,
            channels=channels,
            classes=classes,
            rate=rate,
            target=target,
        )
    finally:
        if scheduler is not None:
            use_scheduler(None)
    for finding in predictions.findings:
        say(printable(f"{finding.severity}: {finding.message}"))
    export.save(predictions.rows, out)
    return predictions.rows
