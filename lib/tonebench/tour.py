"""Ways to look at a corpus and listen to it, which `notebooks/tour.ipynb` shows.

The examples build on each other, in the notebook's order.
"""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import pandas as pd
import seaborn
from matplotlib.axes import Axes

from tonebench.corpora.audit import Audit, audit_corpus
from tonebench.corpora.corpus import Corpus, samples_of
from tonebench.errors import InputError
from tonebench.media.audio import SAMPLE_RATE, to_mp3
from tonebench.progress import Bar
from tonebench.report.figures import feature_map
from tonebench.report.page import Block, show_items
from tonebench.report.panels import Columns, Item, Plot
from tonebench.report.projection import MAX_MAPPED, project
from tonebench.result import Result
from tonebench.systems.function import read_output
from tonebench.systems.probe import RidgeProbe
from tonebench.systems.registry import open_systems

__all__ = ["answers", "audit", "balance", "embeddings", "listen", "mistakes"]

_COLOURED_BY = {
    "label": "By emotion",
    "speaker": "By speaker",
    "sentence": "By sentence",
    "text": "By sentence",
}
_MAX_COLOURS = 12
_MAX_PLAYED = 12
_PLAYED_SECONDS = 15
_WINDOW = 400  # samples, or 25 ms
_HOP = 160
_RANGE_DB = 70


def audit(corpus: Corpus) -> Audit:
    """Decode every clip, and look for copies, silence and clipping.

    Args:
        corpus: What `tonebench.load` returns.

    Returns:
        The findings, and in its `clips` the readable clips with their durations.

    Example:
        ```python
        audit = tour.audit(tonebench.load("demo"))
        ```
    """
    if corpus.targets:
        corpus.require_one_label()
    result = audit_corpus(corpus, skip_unreadable=True)
    result.require_usable()
    return result


def balance(checked: Audit) -> Block:
    """Plot how many clips each class has, and how long they last.

    Args:
        checked: What `audit` returns.

    Returns:
        Two plots, which Jupyter shows as a cell's value.

    Example:
        ```python
        tour.balance(audit)
        ```
    """
    clips = checked.clips
    order = sorted(clips["label"].unique())
    height = 1 + 0.3 * len(order)

    def counts(axes: Axes) -> float:
        seaborn.countplot(clips, y="label", order=order, ax=axes)
        axes.set(xlabel="Clips", ylabel="")
        return height

    def durations(axes: Axes) -> float:
        dots = {"size": 3, "alpha": 0.4, "rasterized": True}
        seaborn.stripplot(clips, x="duration", y="label", order=order, ax=axes, **dots)
        axes.set(xlabel="Seconds", ylabel="", xlim=(0, None))
        return height

    plots = [Plot(counts, "Balance", "Balance"), Plot(durations, "Durations", "Durations")]
    return show_items([Columns(plots)])


def listen(checked: Audit, clips: pd.DataFrame, *, audio: bool | None = None) -> Block:
    """Show up to 12 clips as spectrograms, each with a player for its first 15 s.

    Args:
        checked: What `audit` returns.
        clips: Rows with an `id`. Any `prediction` goes into the caption.
        audio: Whether to embed the sound. By default, only if the licence lets it into a report.

    Returns:
        The clips, which Jupyter shows as a cell's value.

    Example:
        ```python
        tour.listen(audit, audit.clips.groupby("label").head(1))
        ```
    """
    entry = checked.corpus.entry
    may_be_shared = entry is None or entry.audio_may_be_shared
    plays = may_be_shared if audio is None else audio
    shown = clips.head(_MAX_PLAYED).reindex(columns=["id", "prediction"])
    rows = checked.clips.set_index("id").loc[shown["id"]]
    plots = []
    for clip, prediction in zip(rows.itertuples(), shown["prediction"], strict=True):
        samples = samples_of(clip)[: _PLAYED_SECONDS * SAMPLE_RATE]
        caption = f"{clip.Index}: {clip.label}"
        if isinstance(prediction, str):
            caption += f", taken for {prediction}"
        mp3 = to_mp3(samples) if plays else b""
        draw = partial(_draw_spectrogram, samples=samples)
        plots.append(Plot(draw, caption, caption, mp3, keeps_colours=True))

    items: list[Item] = [Columns(plots)]
    if entry:
        note = f"{entry.title}: {entry.credit}; {entry.licence}."
        if audio is None and not plays:
            note += " Its audio may not go into a report."
        items.append(note)
    return show_items(items)


def _spectrogram(samples: np.ndarray) -> np.ndarray:
    """Return the power in dB, by frequency and frame."""
    import torch
    from torchaudio.transforms import AmplitudeToDB, Spectrogram

    power = Spectrogram(_WINDOW, hop_length=_HOP, pad_mode="constant")(torch.tensor(samples))
    return AmplitudeToDB("power", top_db=_RANGE_DB)(power).numpy()


def _draw_spectrogram(axes: Axes, samples: np.ndarray) -> float:
    extent = (0, len(samples) / SAMPLE_RATE, 0, SAMPLE_RATE / 2000)
    axes.imshow(_spectrogram(samples), "magma", origin="lower", aspect="auto", extent=extent)
    axes.set(xlabel="Seconds", ylabel="kHz")
    axes.grid(visible=False)
    return 1.8


def embeddings(checked: Audit, system: str, *, seed: int = 0) -> Block:
    """Map a probe's features for up to 2,000 clips with t-SNE.

    Args:
        checked: What `audit` returns.
        system: `acoustic` or `probe:MODEL`.
        seed: The seed of the sample and of the map.

    Returns:
        The same map coloured by emotion, by speaker and by sentence, for Jupyter to show.

    Example:
        ```python
        tour.embeddings(audit, "probe:openai/whisper-tiny")
        ```
    """
    [probe] = open_systems(system)
    if not isinstance(probe, RidgeProbe):
        raise InputError(f"{system} has no features to map. Name acoustic or probe:MODEL.")
    clips = checked.clips.sample(min(len(checked.clips), MAX_MAPPED), random_state=seed)
    points = project(probe.features.matrix(clips), "tsne", seed)

    plots = []
    for column, names in clips.filter(list(_COLOURED_BY)).astype("str").fillna("").items():
        has_few_values = names.nunique() <= _MAX_COLOURS
        if column == "text" and ("sentence" in clips or not has_few_values):
            continue
        legend = has_few_values and column != "text"
        draw = partial(feature_map, points=points, names=names.to_numpy(), legend=legend)
        plots.append(Plot(draw, _COLOURED_BY[column], _COLOURED_BY[column]))
    return show_items([Columns(plots)])


def answers(
    function: Callable[[np.ndarray], str | Mapping[str, float]], checked: Audit
) -> pd.DataFrame:
    """Call a function of yours on each clip.

    Args:
        function: From 16 kHz mono samples to a label, or to probabilities by label.
        checked: What `audit` returns.

    Returns:
        A table of predictions, for `tonebench.score`.

    Example:
        ```python
        answers = tour.answers(lambda samples: "angry" if samples.std() > 0.08 else "sad", audit)
        result = tonebench.score({"by_loudness": answers}, "demo")
        ```
    """
    rows = []
    clips = checked.clips
    for clip in Bar(clips.itertuples(), total=len(clips), desc="Answering", delay=1):
        reply = read_output(function(samples_of(clip)), "The function")
        if isinstance(reply, dict):
            rows.append({"id": clip.id} | {f"p_{name}": p for name, p in reply.items()})
        else:
            rows.append({"id": clip.id, "prediction": reply if isinstance(reply, str) else None})
    return pd.DataFrame(rows)


def mistakes(result: Result, most: int = 4) -> pd.DataFrame:
    """Pick one clip of each of the commonest confusions.

    Args:
        result: A result with predictions.
        most: How many confusions.

    Returns:
        Each one's `label` and `prediction`, a clip's `id`, and how many `clips` it has.

    Example:
        ```python
        tour.listen(audit, tour.mistakes(result))
        ```
    """
    rows = result.predictions.dropna(subset=["label", "prediction"])
    wrong = rows[rows["label"] != rows["prediction"]]
    confusions = wrong.groupby(["label", "prediction"])["id"].agg(id="first", clips="size")
    return confusions.nlargest(most, "clips").reset_index()
