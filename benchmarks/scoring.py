"""How fast `tonebench score` is: against `oruk-bench score`, and up to a million rows.

    python -m benchmarks.scoring --peer PATH_OF_ORUK_BENCH

Each figure is of a whole command, from the start of Python. The predictions are simulated.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

PEER_ROWS = 64_384
SIZES = (125_000, 250_000, 500_000, 1_000_000)
CLASSES = ("anger", "happiness", "sadness", "fear", "disgust", "surprise", "neutral")
SCORE = (sys.executable, "-m", "tonebench", "score")


class Run(NamedTuple):
    """A command's time, peak memory and standard output."""

    seconds: float
    gigabytes: float
    output: str


def measure(*command: object) -> Run:
    """Run a command, and stop if it fails."""
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            raise SystemExit(f"{command} failed.")
        output.seek(0)
        return Run(seconds, usage.ru_maxrss * 1024 / 1e9, output.read())


def elsewhere(work: Callable[..., None], *arguments: object) -> None:
    """Do work in another process. This one must stay small: a child's peak starts at its size."""
    with ProcessPoolExecutor(1) as pool:
        pool.submit(work, *arguments).result()


def write_files(folder: Path, rows: int, other_formats: bool) -> None:
    """Write simulated labels and predictions, as tables and as oruk-bench's lists."""
    import numpy as np
    import pandas as pd

    rng = np.random.default_rng(0)
    names = np.array(CLASSES)
    y_true = rng.integers(len(names), size=rows)
    odds = np.exp(rng.normal(size=(rows, len(names))) + 2 * np.eye(len(names))[y_true])
    probabilities = pd.DataFrame(odds / odds.sum(axis=1, keepdims=True), columns=names)
    predicted = names[odds.argmax(axis=1)]
    ids = pd.Series(np.arange(rows)).map("clip_{:07d}".format)
    speakers = rng.integers(rows // 50, size=rows)
    labels = {"id": ids, "label": names[y_true], "speaker": speakers, "language": speakers % 20}
    pd.DataFrame(labels).to_csv(folder / "labels.csv", index=False)
    table = pd.DataFrame({"id": ids, "prediction": predicted}).join(probabilities.add_prefix("p_"))
    table = table.sample(frac=1, random_state=0)
    table.to_csv(folder / "predictions.csv", index=False)
    (folder / "labels.json").write_text(json.dumps(names[y_true].tolist()))
    (folder / "predictions.json").write_text(json.dumps(predicted.tolist()))
    if other_formats:
        table.to_parquet(folder / "predictions.parquet", index=False)
        table.to_json(folder / "predictions.jsonl", orient="records", lines=True)
        european = table.assign(id="D:\\audio\\" + table["id"] + ".wav")
        european.to_csv(folder / "european.csv", index=False, sep=";", decimal=",")


def write_ratings(folder: Path) -> None:
    """Write arousal, valence and dominance for the same clips, and predictions of them."""
    import numpy as np
    import pandas as pd

    rng = np.random.default_rng(0)
    clips = pd.read_csv(folder / "labels.csv").drop(columns="label")
    targets = ["arousal", "valence", "dominance"]
    ratings = pd.DataFrame(rng.uniform(1, 7, (len(clips), 3)).round(3), columns=targets)
    clips.join(ratings).to_csv(folder / "ratings.csv", index=False)
    predicted = clips[["id"]].join(ratings + rng.normal(size=ratings.shape))
    predicted.sample(frac=1, random_state=0).to_csv(folder / "rated.csv", index=False)


def against_peer(folder: Path, peer: str, repeats: int) -> None:
    """Time both programs on the same files, and print the macro-F1 that each gives."""
    elsewhere(write_files, folder, PEER_ROWS, False)
    predictions = folder / "predictions.json"
    labels = folder / "labels.json"
    commands = {
        "oruk-bench score": (peer, "score", "--preds", predictions, "--labels", labels),
        "tonebench score --json": (*SCORE, predictions, "--corpus", labels, "--json"),
        "tonebench score --out": (*SCORE, predictions, "--corpus", labels, "--out", folder / "run"),
    }
    rounds = []
    for _ in range(repeats):
        rounds.append({name: measure(*command) for name, command in commands.items()})
    times = {name: statistics.median(runs[name].seconds for runs in rounds) for name in commands}
    print(f"{PEER_ROWS:,} rows, the median of {repeats} runs")
    for name, seconds in times.items():
        speedup = times["oruk-bench score"] / seconds
        print(f"  {name:24} {seconds:6.2f} s  {speedup:5.1f} times as fast")

    oruk = json.loads(rounds[0]["oruk-bench score"].output)
    low = oruk["macro_f1_ci95"]["ci_low"]
    high = oruk["macro_f1_ci95"]["ci_high"]
    print(f"  its macro-F1  {oruk['macro_f1']:.9f} ({low:.4f} to {high:.4f})")
    scores = json.loads(rounds[0]["tonebench score --json"].output)["scores"]
    f1 = next(score for score in scores if score["metric"] == "oruk_macro_f1")
    print(f"  oruk_macro_f1 {f1['value']:.9f} ({f1['low']:.4f} to {f1['high']:.4f})")


def scaling(folder: Path) -> None:
    """Print time and peak memory at each size, and at the largest for each format."""
    print("Shuffled rows with seven probabilities, and labels with speakers and 20 languages")
    for rows in SIZES:
        elsewhere(write_files, folder, rows, rows == SIZES[-1])
        cases: list[tuple[str, ...]] = [("predictions.csv",)]
        if rows == SIZES[-1]:
            cases += [("predictions.parquet",), ("predictions.jsonl",), ("european.csv",)]
            cases += [("predictions.csv", "--out", str(folder / "run"))]
        for file, *options in cases:
            run = measure(*SCORE, folder / file, "--corpus", folder / "labels.csv", *options)
            case = " ".join([file, *options[:1]])
            print(f"  {rows:9,} {case:22} {run.seconds:6.1f} s {run.gigabytes:5.2f} GB", flush=True)
    elsewhere(write_ratings, folder)
    run = measure(*SCORE, folder / "rated.csv", "--corpus", folder / "ratings.csv")
    print(f"  {rows:9,} {'three ratings':22} {run.seconds:6.1f} s {run.gigabytes:5.2f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", default=shutil.which("oruk-bench"), help="the oruk-bench program")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.peer:
            against_peer(Path(folder), options.peer, options.repeats)
        else:
            print("oruk-bench was not found, so it is not compared.")
        scaling(Path(folder))


if __name__ == "__main__":
    main()
