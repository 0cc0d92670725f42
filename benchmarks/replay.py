"""A stand-in for a log of use: real held-out predictions, with invented dates.

    python -m benchmarks.replay RUN SYSTEM CONDITION replayed-log.csv

RUN is a ladder's folder, made with `condition_speakers`. Eight speakers call each week. The sampled
speakers come last, and under CONDITION, so the monitor should flag their weeks and no others.
"""

import argparse

import numpy as np
import pandas as pd

import tonebench

SPEAKERS_A_WEEK = 8


def replay(predictions: pd.DataFrame, system: str, condition: str) -> pd.DataFrame:
    """Date one system's predictions as a log, with the degraded speakers in the last weeks."""
    rows = predictions[predictions["system"] == system]
    if "trained_on" in rows:  # only a run with transfer has it
        rows = rows[rows["trained_on"].isna()]
    degraded = rows[rows["condition"] == condition]
    clean = rows[(rows["condition"] == "none") & ~rows["group"].isin(degraded["group"])]
    rng = np.random.default_rng(0)
    week = 0
    parts = []
    for calls in (clean, degraded):
        speakers = rng.permutation(sorted(set(calls["group"])))
        for callers in np.array_split(speakers, len(speakers) // SPEAKERS_A_WEEK):
            for number, speaker in enumerate(callers):
                day = np.datetime64("2026-01-05") + 7 * week + number % 7
                parts.append(calls[calls["group"] == speaker].assign(date=str(day)))
            week += 1
    log = pd.concat(parts).rename(columns={"group": "speaker"}).assign(synthetic=True)
    return log.filter(regex="^(date|system|speaker|label|prediction|synthetic|p_.*)$")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("run", "system", "condition", "out"):
        parser.add_argument(name)
    args = parser.parse_args()
    log = replay(tonebench.reopen(args.run).predictions, args.system, args.condition)
    log.dropna(axis="columns", how="all").to_csv(args.out, index=False)


if __name__ == "__main__":
    main()
