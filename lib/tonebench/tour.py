"""Ways to look at a corpus and listen to it, which `notebooks/tour.ipynb` shows."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import seaborn
from scipy import signal
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.preprocessing import scale

from tonebench.corpora.audit import Audit, audit_corpus
from tonebench.corpora.corpus import Corpus, samples_of
from tonebench.errors import InputError
from tonebench.media.audio import SAMPLE_RATE, to_mp3
from tonebench.progress import Bar
from tonebench.report import figures, page
from tonebench.result import Result
from tonebench.systems.function import as_reply
from tonebench.systems.probe import Probe
from tonebench.systems.registry import open_systems

__all__ = ["answers", "audit", "balance", "embeddings", "listen", "mistakes"]

_COLOURED_BY = {"label": "By emotion", "speaker": "By speaker"}
_COLOURED_BY |= dict.fromkeys(("sentence", "text"), "By sentence")
_MAX_COLOURS = 12
_MAX_MAPPED = 2000
_MAX_PLAYED = 12
_PLAYED_SECONDS = 15


def audit(corpus: Corpus) -> Audit:
    """The checked corpus. Its `clips` are the readable ones, with their durations."""
    checked = audit_corpus(corpus, skip_unreadable=True)
    checked.require_usable()
    return checked


def balance(checked: Audit) -> page.Block:
    """How many clips each class has, and how long they last."""
    order = sorted(checked.clips["label"].unique())
    with (
        figures.axes_for(1 + 0.3 * len(order)) as counts,
        figures.axes_for(1 + 0.3 * len(order)) as times,
    ):
        seaborn.countplot(checked.clips, y="label", order=order, ax=counts)
        seaborn.stripplot(
            checked.clips,
            x="duration",
            y="label",
            order=order,
            size=3,
            alpha=0.4,
            rasterized=True,
            ax=times,
        )
        counts.set(xlabel="Clips", ylabel="")
        times.set(xlabel="Seconds", ylabel="", xlim=(0, None))
        return _gallery(
            [("Balance", figures.image(counts), b""), ("Durations", figures.image(times), b"")]
        )


def listen(checked: Audit, clips: pd.DataFrame, *, audio: bool | None = None) -> page.Block:
    """Up to 12 rows with an `id`, each as a spectrogram and, where the licence allows, as sound."""
    entry = checked.corpus.entry
    plays = (entry is None or entry.audio_may_be_shared) if audio is None else audio
    shown, items = clips.head(_MAX_PLAYED), []
    rows = checked.clips.set_index("id").loc[shown["id"]].itertuples()
    for clip, said in zip(rows, shown.get("prediction", [None] * len(shown)), strict=True):
        samples = samples_of(clip)[: _PLAYED_SECONDS * SAMPLE_RATE]
        caption = f"{clip.Index}: {clip.label}" + f", taken for {said}" * isinstance(said, str)
        items.append((caption, _spectrogram(samples), to_mp3(samples) if plays else b""))
    note = f"{entry.title}: {entry.credit}; {entry.licence}." if entry else ""
    return _gallery(
        items, note + " Its audio may not go into a report." * (audio is None and not plays)
    )


def _spectrogram(samples: np.ndarray) -> str:
    window = signal.ShortTimeFFT(signal.windows.hann(400), 160, SAMPLE_RATE)
    decibels = 10 * np.log10(window.spectrogram(np.pad(samples, (0, 400))) + 1e-12)
    with figures.axes_for(1.8) as axes:
        extent = (0, len(samples) / SAMPLE_RATE, 0, SAMPLE_RATE / 2000)
        axes.imshow(
            decibels,
            "magma",
            origin="lower",
            aspect="auto",
            extent=extent,
            vmin=decibels.max() - 70,
        )
        axes.set(xlabel="Seconds", ylabel="kHz")
        axes.grid(visible=False)
        return figures.image(axes)


def embeddings(checked: Audit, system: str, *, seed: int = 0) -> page.Block:
    """One t-SNE map of a probe's features for up to 2,000 clips, by emotion, speaker and words."""
    (probe,) = open_systems(system)
    if not isinstance(probe, Probe):
        raise InputError(f"{system} has no features to map. Name acoustic or probe:MODEL.")
    clips = checked.clips.sample(min(len(checked.clips), _MAX_MAPPED), random_state=seed)
    features = scale(probe.features.matrix(clips).astype(float))
    reduced = PCA(min(50, *features.shape), random_state=seed).fit_transform(features)
    x, y = (
        TSNE(perplexity=min(30, (len(clips) - 1) / 3), random_state=seed).fit_transform(reduced).T
    )
    items = []
    for column, names in clips.filter(list(_COLOURED_BY)).astype("str").fillna("").items():
        if column == "text" and ("sentence" in clips or names.nunique() > _MAX_COLOURS):
            continue
        with figures.axes_for(3.8) as axes:
            legend = names.nunique() <= _MAX_COLOURS and column != "text"
            seaborn.scatterplot(
                x=x,
                y=y,
                hue=names.to_numpy(),
                hue_order=sorted(set(names)),
                s=14,
                legend=legend,
                ax=axes,
            )
            if legend:
                seaborn.move_legend(axes, "center left", bbox_to_anchor=(1, 0.5), frameon=False)
            axes.set(xticks=[], yticks=[])
            items.append((_COLOURED_BY[column], figures.image(axes), b""))
    return _gallery(items)


def answers(
    function: Callable[[np.ndarray], str | Mapping[str, float]], checked: Audit
) -> pd.DataFrame:
    """What a function says of each clip's 16 kHz mono samples: a label, or probabilities."""
    rows: list[dict[str, Any]] = []
    for clip in Bar(
        checked.clips.itertuples(), total=len(checked.clips), desc="Answering", delay=1
    ):
        said = as_reply(function(samples_of(clip)), "The function")
        if isinstance(said, dict):
            rows.append({"id": clip.id} | {f"p_{name}": p for name, p in said.items()})
        else:
            rows.append({"id": clip.id, "prediction": said if isinstance(said, str) else None})
    return pd.DataFrame(rows)


def mistakes(result: Result, most: int = 4) -> pd.DataFrame:
    """One clip of each of the commonest confusions."""
    rows = result.predictions.dropna(subset=["label", "prediction"])
    wrong = rows[rows["label"] != rows["prediction"]]
    kinds = wrong.groupby(["label", "prediction"])["id"].agg(id="first", clips="size")
    return kinds.nlargest(most, "clips").reset_index()


def _gallery(items: list[tuple[str, str, bytes]], note: str = "") -> page.Block:
    return page.Block(page.render("gallery.html", items=items, note=note))
