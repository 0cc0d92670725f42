"""How real a system's frames look, beside real frames of other dialogues."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tonebench.errors import InputError
from tonebench.evaluation.exchanges import Exchanges
from tonebench.keys import HALF, REFERENCE
from tonebench.metrics import means, uncertainty
from tonebench.metrics.pictures import Gaussian, frechet_distance, kernel_distance
from tonebench.progress import Bar
from tonebench.protocols.multidialog.scoring import OFF, attempted, not_measured, systems_of
from tonebench.protocols.part import Part, joined
from tonebench.records import Finding, comparison_table, score_table

if TYPE_CHECKING:
    from tonebench.models.image import ImageEncoder

KERNEL_FRAMES = 4000  # a side; its cost grows with their square
ENOUGH_FRAMES = 10_000

_STANDARD, _OTHER = ("fid", "kid"), ("frechet_distance", "kernel_distance")
_MIN_GROUPS = 4  # for an interval: a pair of groups must remain, and vary, without any one


@dataclass(frozen=True)
class _Frames:
    """One side's frames: as Gaussians of all and of each half of the groups, and as a sample."""

    whole: Gaussian
    halves: list[Gaussian]
    sample: np.ndarray
    sample_groups: np.ndarray


def picture(
    turns: Exchanges, image_model: str, frames_per_second: float = 2, *, seed: int = 0
) -> Part:
    if not 0 < frames_per_second <= 120:
        raise InputError(
            f"frames_per_second must be above 0 and at most 120, not {frames_per_second}."
        )
    videos = {
        name: seen
        for name, rows in turns.replies.items()
        if "video" in rows and len(seen := rows.dropna(subset="video_hash"))
    }
    if not videos.keys() - {REFERENCE}:
        return not_measured(_STANDARD, "No reply has video.")
    if REFERENCE not in videos:
        return not_measured(_STANDARD, "The references have no video.")
    if image_model == OFF:
        return not_measured(_STANDARD, "image_model is off.")

    def step() -> Part:
        from tonebench.models.image import ImageEncoder

        return _compared(turns, videos, ImageEncoder(image_model, frames_per_second), seed)

    return attempted(turns, _STANDARD, "the picture", step)


def _gathered(
    name: str, rows: pd.DataFrame, groups: pd.Series, backbone: "ImageEncoder", seed: int
) -> _Frames:
    """The sample keeps the frames with the lowest random draws, so it never outgrows its size."""
    chance, gaussians = np.random.RandomState(seed), list[Gaussian]()
    kept: list[tuple[np.ndarray, ...]] = []
    for row in Bar(rows.itertuples(), total=len(rows), desc=f"Frames of {name}", delay=1):
        features, group = backbone.features(row.video, row.video_hash), groups[row.Index]
        gaussians = gaussians or [Gaussian(features.shape[1]) for _ in range(3)]
        gaussians[2].add(features)
        gaussians[group % 2].add(features)
        kept.append((chance.rand(len(features)), features, np.full(len(features), group)))
        if sum(len(part[0]) for part in kept) > 1.25 * KERNEL_FRAMES:
            kept = [_lowest(kept)]
    return _Frames(gaussians[2], gaussians[:2], *_lowest(kept)[1:])


def _lowest(parts: list[tuple[np.ndarray, ...]]) -> tuple[np.ndarray, ...]:
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    chosen = np.argsort(columns[0])[:KERNEL_FRAMES]
    return tuple(column[chosen] for column in columns)


def _compared(
    turns: Exchanges, videos: dict[str, pd.DataFrame], backbone: "ImageEncoder", seed: int
) -> Part:
    frechet, kernel = metrics = _STANDARD if backbone.is_standard else _OTHER
    names = turns.references.rows["group"][pd.concat(videos.values()).index.unique()]
    shuffled = np.random.RandomState(seed).permutation(sorted(set(names)))
    groups = names.map({name: n % uncertainty.MAX_BLOCKS for n, name in enumerate(shuffled)})
    real = _gathered("the references", videos[REFERENCE], groups, backbone, seed)
    scores, kernels, counts = [], {}, {}
    for name, rows in videos.items():
        own = real if name == REFERENCE else _gathered(name, rows, groups, backbone, seed)
        held, counts[name] = names[rows.index], own.whole.frames
        fields = turns.fields(name) | {"metric": frechet, "groups": held.nunique()}
        half = {"slice": HALF, "n": own.halves[0].frames}
        half["groups"] = held[groups[rows.index] % 2 == 0].nunique()
        scores.append(fields | half | {"value": frechet_distance(own.halves[0], real.halves[1])})
        if name == REFERENCE:
            continue
        scores.append(
            fields | {"n": counts[name], "value": frechet_distance(own.whole, real.whole)}
        )
        sides = (own.sample, own.sample_groups, real.sample, real.sample_groups)
        estimate, replicates = kernel_distance(*sides, groups.nunique())
        figure = dict(zip(("value", "low", "high"), uncertainty.t_interval(estimate), strict=True))
        if min(held.nunique(), names[videos[REFERENCE].index].nunique()) >= _MIN_GROUPS:
            kernels[name] = estimate.value, replicates
        else:
            figure = {"value": estimate.value}
        scores.append(fields | {"metric": kernel, "n": len(own.sample)} | figure)
    facts = {"model": backbone.title, "features": len(real.whole.mean)} | backbone.recipe
    measured = Part(
        score_table(scores),
        comparison_table(_gaps(turns, kernel, kernels)),
        findings=list(_findings(turns, videos, counts)),
        provenance={"image_model": facts},
    )
    unseen = [name for name in systems_of(turns) if name not in videos]
    return joined([measured, not_measured(metrics, "It has no video.", unseen)])


def _gaps(turns: Exchanges, metric: str, kernels: dict[str, Any]) -> Iterator[dict[str, Any]]:
    pairs = list(combinations(kernels.items(), 2))
    for (name, first), (other, second) in pairs:
        gap = uncertainty.from_replicates(first[0] - second[0], first[1] - second[1], 1)
        key = {"metric": metric, "versus": {"system": other}}
        yield turns.fields(name) | key | means.tested(gap, len(pairs))


def _findings(
    turns: Exchanges, videos: dict[str, pd.DataFrame], counts: dict[str, int]
) -> Iterator[Finding]:
    corpus = turns.references.name
    if (least := min(counts.values())) < ENOUGH_FRAMES:
        message = (
            f"The Fréchet distance rests on as few as {least:,} frames. Under {ENOUGH_FRAMES:,} it "
            "is far too high, so go by the kernel distance."
        )
        yield Finding("small_sample", "warning", corpus, message)
    sizes = {name: rows["size"].mode()[0] for name, rows in videos.items()}
    if len(set(sizes.values())) > 1:
        listed = ", ".join(f"{size} for {name}" for name, size in sizes.items())
        message = f"Frames are {listed}. Size and framing count towards the picture distance."
        yield Finding("frame_sizes", "warning", corpus, message)
