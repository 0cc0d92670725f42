"""Timing the `evaluate` command as a user runs it, in a process of its own."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from tonebench.corpora.corpus import groups_of
from tonebench.errors import InputError
from tonebench.tables import to_csv

_FOLDS = 5


def time_evaluate(clips: pd.DataFrame, system: str) -> tuple[float, float]:
    """Return the seconds that a run on these clips takes with an empty cache, and then again."""
    table = clips.filter(["id", "path", "start", "end", "label", "speaker", "dialogue"])
    split = f"speakers:{min(_FOLDS, groups_of(clips).nunique())}"
    seconds = []
    with tempfile.TemporaryDirectory() as scratch:
        corpus = Path(scratch, "clips.csv")
        corpus.write_bytes(to_csv(table))
        command = [sys.executable, "-m", "tonebench", "evaluate", str(corpus), "-m", system]
        command += ["--split", split, "--out", str(Path(scratch, "run"))]
        environment = os.environ | {"TONEBENCH_CACHE": str(Path(scratch, "cache"))}
        for _ in range(2):
            start = time.perf_counter()
            done = subprocess.run(command, env=environment, capture_output=True, text=True)
            if done.returncode:
                raise InputError(f"The whole run failed. {done.stderr.splitlines()[-1]}")
            seconds.append(time.perf_counter() - start)
    return seconds[0], seconds[1]
