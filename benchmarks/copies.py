"""How well a saved system recognises its training audio, beside `tonebench audit --against`.

    python -m benchmarks.copies recall|false-alarms|hard-cases|cost|scale

It needs RAVDESS, EMO-DB and CREMA-D, and the corpus `noise`, under TONEBENCH_DATA. Each part takes
up to a few minutes.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable, Iterable
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
import soxr

import tonebench
from tonebench.corpora.audit import Audit, audit_corpus, overlap_between
from tonebench.corpora.copies import distinct_sounds
from tonebench.corpora.corpus import samples_of
from tonebench.corpora.files import audio_files
from tonebench.corpora.fingerprints import StoredFingerprints
from tonebench.media import fingerprint, signature
from tonebench.media.audio import SAMPLE_RATE, read_audio
from tonebench.media.codecs import CODECS, apply_codec
from tonebench.media.mixing import add_noise, reverberate, simulate_room
from tonebench.records import Finding
from tonebench.systems.training_set import TrainingSet

CORPORA = ("ravdess", "emodb", "crema-d")
CLIPS_EDITED = 100  # of each corpus
CLIPS_TIMED = 500
CLIPS_STORED = 100_000

Edit = Callable[[np.ndarray], np.ndarray]


def through(codec: str, kbps: int | None = None) -> Edit:
    return lambda samples: apply_codec(samples, CODECS[codec], kbps)


def by_way_of(rate: int) -> Edit:
    return lambda samples: soxr.resample(
        soxr.resample(samples, SAMPLE_RATE, rate), rate, SAMPLE_RATE
    )


def with_noise(noise: np.ndarray, snr_db: float) -> Edit:
    return lambda samples: add_noise(samples, np.resize(noise, len(samples)), snr_db)


def speech_of(samples: np.ndarray) -> np.ndarray:
    """Cut a clip to the stretch that holds all but 0.4% of its energy."""
    energy = np.cumsum(samples.astype(float) ** 2)
    start, end = np.searchsorted(energy / energy[-1], [0.002, 0.998])
    return samples[start:end]


def without_start(share: float) -> Edit:
    def edit(samples: np.ndarray) -> np.ndarray:
        speech = speech_of(samples)
        return speech[round(share * len(speech)) :]

    return edit


EDITS: dict[str, Edit] = {
    "gain 0.9": lambda samples: 0.9 * samples,
    "gain 0.1": lambda samples: 0.1 * samples,
    "gain 4, clipped": lambda samples: 4 * samples,
    "44.1 kHz": by_way_of(44_100),
    "8 kHz": by_way_of(8000),
    "MP3 64k": through("mp3", 64),
    "MP3 16k": through("mp3", 16),
    "Opus 16k": through("opus", 16),
    "Opus 8k": through("opus", 8),
    "G.711": through("g711"),
    "GSM": through("gsm"),
    "1 s of silence before": lambda samples: np.pad(samples, (SAMPLE_RATE, 0)),
    "silence trimmed": speech_of,
    "0.25 s off each end": lambda samples: samples[4000:-4000],
    "a tenth of the speech cut": without_start(0.1),
    "a quarter of the speech cut": without_start(0.25),
    "half of the speech cut": without_start(0.5),
    "trimmed, gain 0.5, MP3 32k": lambda samples: through("mp3", 32)(0.5 * speech_of(samples)),
    "2% faster": lambda samples: soxr.resample(samples, 1.02 * SAMPLE_RATE, SAMPLE_RATE),
}


def audited(corpus: str) -> Audit:
    return audit_corpus(tonebench.load(corpus))


def held_out(audit: Audit) -> pd.DataFrame:
    """Return the clips of the speakers who had no part in choosing the signature's thresholds."""
    speakers = sorted(set(audit.clips["speaker"]))
    chosen = speakers[12:] if audit.corpus.name == "ravdess" else speakers[1::2]
    return audit.clips[audit.clips["speaker"].isin(chosen)]


def edited(clips: pd.DataFrame, edit: Edit, folder: Path) -> Audit:
    """Write the edited clips as 16-bit FLAC files, and audit them as a table of their own."""
    paths: list[str] = []
    folder = Path(tempfile.mkdtemp(dir=folder))
    for clip in clips.itertuples():
        paths.append(str(folder / f"{len(paths)}.flac"))
        soundfile.write(paths[-1], edit(samples_of(clip)).clip(-1, 1), SAMPLE_RATE)
    return audit_corpus(tonebench.load(clips[["id", "label", "speaker"]].assign(path=paths)))


def named(findings: Iterable[Finding], kind: str) -> int:
    return sum(len(finding.clips) for finding in findings if finding.kind == kind)


def flagged(training: TrainingSet, audit: Audit, tested: pd.DataFrame) -> int:
    return named(training.leaks("saved", audit, tested), "trained_on_test")


def recall(folder: Path) -> None:
    """Edit some clips of each corpus, and look for them among all of its clips."""
    rows = []
    for source in map(audited, CORPORA):
        training = TrainingSet.of(source, source.clips)
        clips = held_out(source)
        clips = clips[~clips["silent"]].sample(CLIPS_EDITED, random_state=0)
        for name, edit in EDITS.items():
            copies = edited(clips, edit, folder)
            by_audit = named(overlap_between(copies, source), "duplicate_overlap")
            rows.append((name, len(clips), flagged(training, copies, copies.clips), by_audit))
    table = pd.DataFrame(rows, columns=["edit", "clips", "saved system", "audit --against"])
    print(table.groupby("edit", sort=False).sum().to_string())


def false_alarms(folder: Path) -> None:
    """Count the clips that are taken for training clips, though they are other recordings."""
    audits = [audited(corpus) for corpus in CORPORA]
    for source, target in permutations(audits, 2):
        alarms = flagged(TrainingSet.of(source, source.clips), target, target.clips)
        print(f"{source.corpus.name} to {target.corpus.name}: {alarms} of {len(target.clips):,}")
    for audit in audits:
        print(f"{audit.corpus.name}, each speaker left out: {alarms_over_speakers(audit)}")
    print_closest_pair(pd.concat(audit.clips for audit in audits))


def hard_cases(folder: Path) -> None:
    """Count false alarms between speakers whose clips have much in common, or are very short."""
    room = simulate_room(1.0, np.random.RandomState(0))
    noise = read_audio(audio_files(Path(os.environ["TONEBENCH_DATA"], "noise"))[-1]).samples
    shared: dict[str, Edit] = {
        "one room, RT60 1 s": lambda samples: 0.3 * reverberate(samples, room),
        "one noise at 10 dB": with_noise(noise, 10),
        "one noise at 5 dB": with_noise(noise, 5),
        "one noise at 0 dB": with_noise(noise, 0),
        "0.3 s of each clip": lambda samples: speech_of(samples)[:4800],
    }
    clips = held_out(audited("ravdess")).groupby("speaker").head(20)
    for name, edit in shared.items():
        print(f"ravdess, {name}: {alarms_over_speakers(edited(clips, edit, folder))}")


def alarms_over_speakers(audit: Audit) -> str:
    alarms = 0
    for speaker, tested in audit.clips.groupby("speaker"):
        others = audit.clips[audit.clips["speaker"] != speaker]
        alarms += flagged(TrainingSet.of(audit, others), audit, tested)
    speakers = audit.clips.groupby("recording")["speaker"].transform("nunique")
    return f"{alarms} of {len(audit.clips):,}; the audit finds {(speakers > 1).sum()}"


def print_closest_pair(clips: pd.DataFrame) -> None:
    """Compare the peaks of every two recordings, whether or not their fingerprints are alike."""
    sounds = distinct_sounds(clips).drop_duplicates("recording")
    peaks = StoredFingerprints.of(sounds).signatures[:, : signature.PEAK_BYTES]
    words = np.ascontiguousarray(peaks).view(np.uint64)
    fewest = min(
        np.bitwise_count(words[:row] ^ words[row]).sum(axis=1).min() for row in range(1, len(words))
    )
    print(
        f"The closest two of {len(words):,} recordings differ in {fewest} peaks; "
        f"the limit is {signature.MAX_DIFFERING_PEAKS}."
    )


def cost(folder: Path) -> None:
    """Time the fingerprints of some clips from an empty cache, and a search for other clips."""
    audits = [audited(corpus) for corpus in CORPORA]
    os.environ["TONEBENCH_CACHE"] = str(folder)
    for source, target in zip(audits, [*audits[1:], audits[0]], strict=True):
        start = time.process_time()
        stored = StoredFingerprints.of(source.clips.sample(CLIPS_TIMED, random_state=0))
        made = time.process_time()
        stored.recognises(target.clips)
        print(
            f"{source.corpus.name}: {len(stored.to_bytes()) / CLIPS_TIMED:.0f} bytes and "
            f"{1000 * (made - start) / CLIPS_TIMED:.1f} ms of CPU for a clip; "
            f"{time.process_time() - made:.2f} s to search for {target.corpus.name}'s clips"
        )


def scale(folder: Path) -> None:
    """Time searches in a large store of the three corpora's recordings and of random bytes."""
    audits = [audited(corpus) for corpus in CORPORA]
    real = StoredFingerprints.of(pd.concat(audit.clips for audit in audits))
    rng = np.random.default_rng(0)

    def filled(rows: np.ndarray) -> np.ndarray:
        shape = (CLIPS_STORED - len(rows), rows.shape[1])
        return np.vstack([rows, rng.integers(256, size=shape, dtype=np.uint8)])

    stored = StoredFingerprints(filled(real.fingerprints), filled(real.signatures))
    print(f"{CLIPS_STORED:,} clips in {len(stored.to_bytes()) / 1e6:.0f} MB")

    clips = pd.concat(held_out(audit).sample(CLIPS_EDITED, random_state=0) for audit in audits)
    copies = edited(clips, EDITS["0.25 s off each end"], folder).clips
    start = time.process_time()
    found = stored.recognises(copies).sum()
    print(f"Trimmed: {found} of {len(copies)} found in {time.process_time() - start:.1f} s of CPU")

    start = time.process_time()
    for _ in fingerprint.similar_between(filled(real.fingerprints), stored.fingerprints):
        pass
    print(f"One search for {CLIPS_STORED:,} clips: {time.process_time() - start:.1f} s of CPU")


PARTS = {
    "recall": recall,
    "false-alarms": false_alarms,
    "hard-cases": hard_cases,
    "cost": cost,
    "scale": scale,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    with tempfile.TemporaryDirectory() as scratch:
        PARTS[parser.parse_args().part](Path(scratch))


if __name__ == "__main__":
    main()
