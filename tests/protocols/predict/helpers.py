"""Recordings made from the demo's voices, and systems to run on them."""

from functools import cache

import numpy as np

import tonebench

RATE = 16_000
VOICE = "v01"  # which the probe is not trained on


@cache
def demo():
    return tonebench.load("demo")


@cache
def joined(clips=4, pause=1.5):
    """Samples with faint noise, and the start and end of each clip in them."""
    ids = demo().query(f"speaker == '{VOICE}'").clips["id"][::5][:clips]
    parts = [np.zeros(round(pause * RATE))]
    for clip_id in ids:
        parts += [demo().audio(clip_id), parts[0]]
    ends = np.cumsum([len(part) for part in parts]) / RATE
    samples = np.concatenate(parts)
    samples += np.random.default_rng(0).normal(0, 3e-4, len(samples))
    return samples.astype(np.float32), ends[:-1].reshape(-1, 2)


def by_loudness(samples):
    angry = min(float(samples.std()) * 5, 1)
    return {"angry": angry, "sad": 1 - angry}
