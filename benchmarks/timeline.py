"""Measure `predict` with a whisper-tiny probe, on speakers that it was not trained on.

python -m benchmarks.timeline accuracy [CORPUS]   timelines, and the out-of-distribution flag
python -m benchmarks.timeline speed [HOURS...]    time and memory, with an empty cache

Both need RAVDESS, and the first a folder called noise, under TONEBENCH_DATA.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from sklearn.metrics import balanced_accuracy_score

import tonebench
from tonebench.corpora.audit import audit_corpus
from tonebench.corpora.corpus import Corpus, samples_of
from tonebench.corpora.degradation import Degradation
from tonebench.media.audio import SAMPLE_RATE
from tonebench.media.conditions import parse_condition

PROBE = "probe:openai/whisper-tiny"
NOISE_DBFS = -70


def with_pauses(corpus: Corpus, rng: np.random.Generator) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the clips in random order, each after a nameless pause of 1 to 3 s, in faint noise."""
    for clip_id in rng.permutation(corpus.clips["id"].tolist()):
        pause = np.zeros(round(rng.uniform(1, 3) * SAMPLE_RATE))
        for name, samples in (("", pause), (clip_id, corpus.audio(clip_id))):
            noise = rng.normal(0, 10 ** (NOISE_DBFS / 20), len(samples))
            yield name, np.clip(samples + noise, -1, 1).astype(np.float32)


def timeline_of(test: Corpus, system: Path, seed: int) -> pd.DataFrame:
    """Join the clips. Return each clip's and pause's seconds, those marked, and the answer."""
    names, pieces = zip(*with_pauses(test, np.random.default_rng(seed)), strict=True)
    rows = tonebench.predict((np.concatenate(pieces), SAMPLE_RATE), system, timeline=True)
    seconds = np.array([len(piece) for piece in pieces]) / SAMPLE_RATE
    ends = seconds.cumsum()
    latest_starts = np.maximum.outer(ends - seconds, rows["start"].to_numpy())
    overlaps = (np.minimum.outer(ends, rows["end"].to_numpy()) - latest_starts).clip(min=0)
    table = pd.DataFrame({"id": names, "seconds": seconds, "marked": overlaps.sum(axis=1)})
    longest = rows.iloc[overlaps.argmax(axis=1)].reset_index()
    table["in_timeline"] = longest["prediction"].where(table["marked"] >= 0.25, "not found")
    table["flagged_in_timeline"] = longest["out_of_distribution"]
    return table


def in_noise(test: Corpus, folder: Path) -> Path:
    """Write the clips under the condition noise:10."""
    clips = audit_corpus(test).clips
    noisy = Degradation(parse_condition("noise:10")).apply(clips, clips, seed=0)
    folder.mkdir()
    for clip in noisy.itertuples():
        soundfile.write(folder / f"{clip.id}.wav", samples_of(clip), SAMPLE_RATE, "FLOAT")
    return folder


def accuracy(folder: Path, name: str = "ravdess") -> None:
    corpus = tonebench.load(name)
    evaluated = tonebench.evaluate(corpus, PROBE).predictions.set_index("id")
    whole, joined, noisy, sounds = [], [], [], []
    for fold, (_, test_rows) in enumerate(tonebench.folds(corpus)):
        speakers = sorted(set(corpus.clips["speaker"].iloc[test_rows]))
        test = corpus.query(f"speaker in {speakers}")
        system = tonebench.train(
            corpus.query(f"speaker not in {speakers}"), PROBE, folder / "probe"
        )
        whole.append(tonebench.predict(test, system).assign(fold=fold))
        joined.append(timeline_of(test, system, seed=fold))
        noisy.append(tonebench.predict(in_noise(test, folder / f"noisy-{fold}"), system))
        sounds.append(tonebench.predict(Path(os.environ["TONEBENCH_DATA"], "noise"), system))

    clips = pd.concat(whole).set_index("id")
    pieces = pd.concat(joined).set_index("id")
    pauses = pieces.loc[""]
    clips = clips.join(pieces).join(evaluated["label"])
    same = clips["prediction"] == evaluated["prediction"][clips.index]
    gap = (clips.filter(regex="^p_") - evaluated.filter(regex="^p_")).abs().max(axis=None)
    print(f"As evaluate: {same.sum():,} of {len(same):,}; probabilities within {gap:.1g}")
    print(f"Clips found: {(clips['in_timeline'] != 'not found').mean():.1%}")
    print(f"Pauses marked as speech: {pauses['marked'].sum() / pauses['seconds'].sum():.2%}")
    for column in ("prediction", "in_timeline"):
        print(f"UAR, {column}: {balanced_accuracy_score(clips['label'], clips[column]):.1%}")
    by_fold = clips["out_of_distribution"].groupby(clips["fold"]).mean()
    print(f"Flagged, clean: {clips['out_of_distribution'].mean():.1%}, at most {by_fold.max():.1%}")
    print(f"Flagged, in the timeline: {clips['flagged_in_timeline'].mean():.1%}")
    for title, tables in (("noise:10", noisy), ("sounds without speech", sounds)):
        print(f"Flagged, {title}: {pd.concat(tables)['out_of_distribution'].mean():.1%}")


def speed(folder: Path, *hours: str) -> None:
    corpus = tonebench.load("ravdess")
    system = tonebench.train(corpus, PROBE, folder / "probe")
    rng = np.random.default_rng(0)
    for length in hours or ("1", "10"):
        recording = folder / "long.flac"
        wanted = round(float(length) * 3600 * SAMPLE_RATE)
        with soundfile.SoundFile(recording, "w", SAMPLE_RATE, 1) as file:
            while file.frames < wanted:
                for _, samples in with_pauses(corpus, rng):
                    if file.frames < wanted:
                        file.write(samples[: wanted - file.frames])
        seconds, gigabytes = measure(recording, system, folder / f"cache-{length}")
        times = wanted / SAMPLE_RATE / seconds
        print(f"{length} h: {seconds:.1f} s, {times:.0f} times real time, {gigabytes:.2f} GB")


def measure(recording: Path, system: Path, cache: Path) -> tuple[float, float]:
    """Return the seconds and the peak gigabytes of the whole command, on Linux."""
    out = recording.with_suffix(".csv")
    command = ["/usr/bin/time", "-f", "%M", sys.executable, "-m", "tonebench", "predict"]
    command += [str(recording), "-m", str(system), "--timeline", "--out", str(out)]
    environment = os.environ | {"TONEBENCH_CACHE": str(cache)}
    start = time.perf_counter()
    done = subprocess.run(command, env=environment, check=True, capture_output=True, text=True)
    return time.perf_counter() - start, int(done.stderr.split()[-1]) * 1024 / 1e9


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[1:2] == ["speed"]:
            speed(Path(scratch), *sys.argv[2:])
        else:
            accuracy(Path(scratch), *sys.argv[2:])
