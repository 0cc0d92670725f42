"""tonebench's Whisper features against stock transformers: speed, accuracy and memory.

    python -m benchmarks.features ravdess --split EMOBOX_FOLDER

Both sides start from the files, use the same weights, threads and device, and are scored by the
same probe on the same folds. Imports and loading the weights are not timed. tonebench's time
includes its audit and writing its cache, which starts empty.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import torch
from transformers import WhisperFeatureExtractor, WhisperModel

import tonebench
from tonebench.engine.hardware import choose_hardware
from tonebench.media.audio import SAMPLE_RATE, read_audio
from tonebench.models.encoder import Encoder
from tonebench.protocols import holdout
from tonebench.systems.probe import Probe


class Stock:
    """The usual recipe in float32: pad to 30 s, run the encoder, pool over the real frames."""

    def __init__(self, model: str) -> None:
        self.recipe, self.device = {"family": "stock", "model": model}, choose_hardware().device
        self.front_end = WhisperFeatureExtractor.from_pretrained(model)
        self.encoder = WhisperModel.from_pretrained(model).encoder.to(self.device).eval()
        self.batch_size, self.batch_seconds = 8, 600

    def start(self) -> Executor:
        return ThreadPoolExecutor(1)

    @torch.inference_mode()
    def __call__(self, clips: list[np.ndarray]) -> list[np.ndarray]:
        vectors = []
        for start in range(0, len(clips), self.batch_size):
            batch = clips[start : start + self.batch_size]
            mel = self.front_end(batch, sampling_rate=SAMPLE_RATE, return_tensors="pt")
            output = self.encoder(mel.input_features.to(self.device), output_hidden_states=True)
            for row, clip in enumerate(batch):
                own = math.ceil(len(clip) / 320)
                layers = torch.stack([layer[row, :own] for layer in output.hidden_states])
                pooled = torch.cat([layers.mean(dim=1), layers.std(dim=1, correction=0)], dim=1)
                vectors.append(pooled.flatten().cpu().numpy())
        return vectors

    def choose_batch_size(self, paths: list[str]) -> None:
        """The comparison is with stock at its fastest."""
        clips = [read_audio(Path(path)).samples for path in paths[:16]]
        self(clips[:2])
        seconds = {}
        for self.batch_size in (16, 4, 1):
            start = time.perf_counter()
            self(clips)
            seconds[self.batch_size] = time.perf_counter() - start
        self.batch_size = min(seconds, key=lambda size: seconds[size])


def compare_with_stock(corpus: str, split: str, model: str) -> None:
    data = tonebench.load(corpus)
    encoder, usual = Encoder(model), Stock(model)
    encoder([np.zeros(SAMPLE_RATE, np.float32)])
    usual.choose_batch_size(list(data.clips["path"]))
    ours, stock = Probe("tonebench", encoder, ""), Probe("stock transformers", usual, "")

    start = time.perf_counter()
    audit = holdout.audit(data, split)
    ours.prepare(audit.clips)
    middle = time.perf_counter()
    stock.prepare(audit.clips)
    seconds = {ours.name: middle - start, stock.name: time.perf_counter() - middle}

    predictions = holdout.predict([ours, stock], audit)
    scores = holdout.score(predictions, audit).query("metric == 'uar' and slice == 'all'")
    print(f"{choose_hardware()}, {torch.get_num_threads()} threads, torch {torch.__version__}")
    for row in scores.itertuples():
        taken = f"{seconds[row.system]:.1f} s for {len(audit.clips)} clips"
        print(f"{row.system}: {taken}, UAR {row.value:.4f} ({row.low:.4f} to {row.high:.4f})")
    ratio = seconds[stock.name] / seconds[ours.name]
    print(f"{ratio:.1f} times as fast as stock at its best batch size, {usual.batch_size}")
    gap = holdout.compare(predictions).iloc[0]
    print(f"{gap.system} leads by {gap.difference:.4f} UAR ({gap.low:.4f} to {gap.high:.4f})")


def measure_command(corpus: str, split: str, model: str, out: Path) -> str:
    """One whole `tonebench evaluate`, with the memory of the command and its kernel added up."""
    systems = ["-m", "acoustic", "-m", f"probe:{model}"]
    arguments = ["evaluate", corpus, "--split", split, *systems, "--out", str(out)]
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(
        [sys.executable, "-m", "tonebench", *arguments], stdout=subprocess.DEVNULL
    )
    while process.poll() is None:
        try:
            peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children(True)]))
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.05)
    if process.returncode:
        sys.exit(process.returncode)
    provenance = json.loads((out / "results.json").read_text())["provenance"]
    encoded = sum(system["encoded"] for system in provenance["systems"].values())
    return (
        f"{time.perf_counter() - start:.0f} s, peak {peak / 1e9:.2f} GB, {encoded} vectors encoded"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare features with stock transformers.")
    parser.add_argument("corpus")
    parser.add_argument("--split", default="speakers:5")
    parser.add_argument("--model", default="openai/whisper-tiny")
    options = parser.parse_args()
    given = options.corpus, options.split, options.model
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TONEBENCH_CACHE"] = str(Path(scratch, "features"))
        compare_with_stock(*given)
        os.environ["TONEBENCH_CACHE"] = str(Path(scratch, "command"))
        for run in ("first", "repeat"):
            print(f"evaluate, {run} run: {measure_command(*given, Path(scratch, 'run'))}")


if __name__ == "__main__":
    main()
