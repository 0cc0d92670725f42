"""Time and memory at one size and at ten times that: of a whole evaluation, and of the probe alone.

    python -m benchmarks.scaling ravdess

The evaluation is of the copies that `benchmarks.audit` makes, with an empty cache. The probe gets
random vectors as wide as whisper-tiny's.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.audit import write_corpus
from benchmarks.scoring import elsewhere, measure

WIDTH = 3072


def fit_probe(clips: int) -> None:
    import numpy as np

    from tonebench.systems.ridge import TunedRidge

    chance, gold = np.random.default_rng(0), np.arange(clips) % 7
    vectors = [chance.standard_normal(WIDTH, np.float32) + np.float32(0.05 * c) for c in gold]
    TunedRidge().fit(vectors, gold, np.arange(clips) // 70)


def report(what: str, code: str) -> None:
    run = measure(sys.executable, "-c", code)
    print(f"{what}: {run.seconds:.1f} s, {run.gigabytes:.2f} GB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    with tempfile.TemporaryDirectory() as scratch:
        elsewhere(write_corpus, parser.parse_args().corpus, folder := Path(scratch))
        for multiple in (1, 10):
            os.environ["TONEBENCH_CACHE"] = str(folder / f"cache-{multiple}")
            arguments = str(folder / f"{multiple}.csv"), "probe:openai/whisper-tiny"
            report(
                f"evaluate, {multiple} times", f"import tonebench; tonebench.evaluate{arguments}"
            )
    for clips in (7000, 70_000):
        what = f"probe, {clips:,} clips with {4e-9 * WIDTH * clips:.2f} GB of features"
        report(what, f"from benchmarks.scaling import fit_probe; fit_probe({clips})")


if __name__ == "__main__":
    main()
