"""How real a system's frames look, beside real frames of other dialogues."""

from collections.abc import Iterator
from itertools import combinations
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from tonebench.errors import InputError
from tonebench.evaluation.replies import Replies
from tonebench.metrics import declare, means, uncertainty
from tonebench.metrics.pictures import Gaussian, frechet_distance, kernel_distance
from tonebench.progress import Bar
from tonebench.protocols.multidialog.scoring import (
    OFF,
    REFERENCE,
    not_measured,
    systems_of,
    unavailable,
)
from tonebench.records import Finding, Record, ScoreRow, comparison_table, score_table

if TYPE_CHECKING:
    from tonebench.models.image import ImageEncoder

declare("fid", "FID", unit="distance", higher_is_better=False)
declare("kid", "KID", unit="distance", higher_is_better=False)
declare("frechet_distance", "Fréchet distance", unit="distance", higher_is_better=False)
declare("kernel_distance", "Kernel distance", unit="distance", higher_is_better=False)

# The names of the two distances with Inception's standard weights, and with any other model.
WITH_INCEPTION = ("fid", "kid")
WITH_OTHER_MODEL = ("frechet_distance", "kernel_distance")
HALF = "dialogues:half"  # the slice that sets half of the dialogues against the other, real, half

_KERNEL_FRAMES = 4000  # of each system; the kernel distance's cost grows with their square
_ENOUGH_FRAMES = 10_000
_MIN_GROUPS = 4  # for an interval: a pair of groups must remain, and vary, without any one


class _FrameSample(NamedTuple):
    draws: np.ndarray
    features: np.ndarray
    groups: np.ndarray


class _Frames(NamedTuple):
    """One system's frames: as Gaussians of all and of each half of the groups, and as a sample."""

    whole: Gaussian
    halves: list[Gaussian]
    sample: _FrameSample


def picture(
    turns: Replies, image_model: str, frames_per_second: float = 2, *, seed: int = 0
) -> Record:
    """Score the Fréchet and kernel distances between each system's frames and the references'.

    Args:
        turns: What `check` returns.
        image_model: `inception`, which gives FID and KID, another image model, or `off`.
        frames_per_second: How many frames are sampled from each second of video.
        seed: The seed that halves the dialogues and samples frames for the kernel distance.

    Returns:
        The two distances, and the Fréchet distance between halves, also of real against real.

    Example:
        ```python
        picture = multidialog.picture(turns, parameters["image_model"])
        ```
    """
    if not 0 < frames_per_second <= 120:
        raise InputError(
            f"frames_per_second must be above 0 and at most 120, not {frames_per_second}."
        )
    videos = {}
    for name, rows in turns.replies.items():
        if "video" in rows and rows["video_hash"].notna().any():
            videos[name] = rows.dropna(subset="video_hash")
    if not videos.keys() - {REFERENCE}:
        return not_measured(WITH_INCEPTION, "No reply has video.")
    if REFERENCE not in videos:
        return not_measured(WITH_INCEPTION, "The references have no video.")
    if image_model == OFF:
        return not_measured(WITH_INCEPTION, "image_model is off.")
    try:
        from tonebench.models.image import ImageEncoder

        return _compare_frames(turns, videos, ImageEncoder(image_model, frames_per_second), seed)
    except InputError as error:
        return unavailable(turns, WITH_INCEPTION, "the picture", error)


def _compare_frames(
    turns: Replies, videos: dict[str, pd.DataFrame], encoder: "ImageEncoder", seed: int
) -> Record:
    frechet, kernel = WITH_INCEPTION if encoder.is_standard else WITH_OTHER_MODEL
    groups = turns.references.rows["group"][pd.concat(videos.values()).index.unique()]
    shuffled = np.random.RandomState(seed).permutation(sorted(set(groups)))
    blocks = groups.map({group: n % uncertainty.MAX_BLOCKS for n, group in enumerate(shuffled)})
    real = _encode("the references", videos[REFERENCE], blocks, encoder, seed)
    real_groups = groups[videos[REFERENCE].index].nunique()
    scores = []
    kernels = {}
    block_sizes = [np.bincount(real.sample.groups)]
    counts = {}
    for name, rows in videos.items():
        frames = real if name == REFERENCE else _encode(name, rows, blocks, encoder, seed)
        counts[name] = frames.whole.frames
        half = {
            "slice": HALF,
            "value": frechet_distance(frames.halves[0], real.halves[1]),
            "n": frames.halves[0].frames,
            "groups": groups[rows.index][blocks[rows.index] % 2 == 0].nunique(),
        }
        scores.append(turns.key(name, frechet) | half)
        if name == REFERENCE:
            continue
        size = {"n": frames.whole.frames, "groups": groups[rows.index].nunique()}
        distance = frechet_distance(frames.whole, real.whole)
        scores.append(turns.key(name, frechet) | size | {"value": distance})

        sample = frames.sample
        estimate, replicates = kernel_distance(
            sample.features,
            sample.groups,
            real.sample.features,
            real.sample.groups,
            blocks.nunique(),
        )
        score = size | {"value": estimate.value, "n": len(sample.features)}
        if min(size["groups"], real_groups) >= _MIN_GROUPS:
            score |= uncertainty.t_interval(estimate)._asdict()
            kernels[name] = np.append(estimate.value, replicates)
            block_sizes.append(np.bincount(sample.groups))
        scores.append(turns.key(name, kernel) | score)

    provenance = {"model": encoder.title, "features": len(real.whole.mean), **encoder.recipe}
    sizes = uncertainty.least_certain(*block_sizes)
    record = Record(
        scores=score_table(scores),
        comparisons=comparison_table(_compare_kernels(turns, kernel, kernels, sizes)),
        findings=list(_findings(turns, videos, min(counts.values()))),
        provenance={"image_model": provenance},
    )
    unseen = [name for name in systems_of(turns) if name not in videos]
    return record + not_measured((frechet, kernel), "It has no video.", unseen)


def _encode(
    name: str, rows: pd.DataFrame, blocks: pd.Series, encoder: "ImageEncoder", seed: int
) -> _Frames:
    """Encode one video at a time, in memory that does not grow with their number."""
    rng = np.random.RandomState(seed)
    gaussians: list[Gaussian] = []
    samples = []
    for row in Bar(rows.itertuples(), total=len(rows), desc=f"Frames of {name}", delay=1):
        features = encoder.features(row.video, row.video_hash)
        block = blocks[row.Index]
        gaussians = gaussians or [Gaussian(features.shape[1]) for _ in range(3)]
        whole, *halves = gaussians
        whole.add(features)
        halves[block % 2].add(features)
        draws = rng.rand(len(features))
        samples.append(_FrameSample(draws, features, np.full(len(features), block)))
        if sum(len(sample.draws) for sample in samples) > 1.25 * _KERNEL_FRAMES:
            samples = [_merge_samples(samples)]
    return _Frames(whole, halves, _merge_samples(samples))


def _merge_samples(samples: list[_FrameSample]) -> _FrameSample:
    """Keep the frames with the lowest random draws."""
    draws, features, groups = map(np.concatenate, zip(*samples, strict=True))
    kept = np.argsort(draws)[:_KERNEL_FRAMES]
    return _FrameSample(draws[kept], features[kept], groups[kept])


def _compare_kernels(
    turns: Replies, metric: str, kernels: dict[str, np.ndarray], sizes: np.ndarray
) -> Iterator[ScoreRow]:
    """`kernels` holds each system's distance, followed by its value without each group."""
    pairs = list(combinations(kernels, 2))
    for name, other in pairs:
        gaps = kernels[name] - kernels[other]
        estimate = uncertainty.from_replicates(gaps[0], gaps[1:], sizes)
        test = means.difference_of_estimate(estimate, len(pairs))
        yield turns.key(name, metric) | {"versus": {"system": other}} | test


def _findings(turns: Replies, videos: dict[str, pd.DataFrame], frames: int) -> Iterator[Finding]:
    if frames < _ENOUGH_FRAMES:
        message = (
            f"The Fréchet distance rests on as few as {frames:,} frames. Under {_ENOUGH_FRAMES:,} "
            "it is far too high, so go by the kernel distance."
        )
        yield turns.finding("small_sample", message)
    sizes = {name: rows["size"].mode()[0] for name, rows in videos.items()}
    if len(set(sizes.values())) > 1:
        listed = ", ".join(f"{size} for {name}" for name, size in sizes.items())
        message = f"Frames are {listed}. Size and framing count towards the picture distance."
        yield turns.finding("frame_sizes", message)
