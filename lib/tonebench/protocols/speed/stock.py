"""transformers and scikit-learn as they are usually written, and timing tonebench against them."""

import math
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
import pandas as pd
import torch
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from tonebench.corpora.corpus import groups_of, span_of
from tonebench.corpora.inspection import inspect_clips
from tonebench.media.audio import SAMPLE_RATE, read_audio
from tonebench.models.checkpoint import open_checkpoint
from tonebench.models.hardware import choose_hardware
from tonebench.progress import Bar, quiet
from tonebench.systems.ridge import TunedRidge
from tonebench.systems.system import System
from tonebench.tables import positions

BOOTSTRAP_DRAWS = 1000

_BATCH_SIZES = (8, 1)
_SAMPLES_A_FRAME = 320
_Output = TypeVar("_Output")
_Result = TypeVar("_Result")


class StockModel(Generic[_Output]):
    """Reads clips from their files, and gives them in batches to `run`, which works in float32."""

    def __init__(
        self, run: Callable[[list[np.ndarray]], list[_Output]], batch_sizes: Sequence[int]
    ) -> None:
        self._run = run
        self._batch_sizes = batch_sizes
        self.batch_size = batch_sizes[0]

    def warm_up(self, clips: pd.DataFrame) -> None:
        """Run once, and find the fastest batch size: the comparison is with stock at its best."""
        self(clips[:1])
        if len(self._batch_sizes) > 1:
            seconds = {}
            for size in self._batch_sizes:
                self.batch_size = size
                _, seconds[size] = timed(lambda: self(clips[: max(self._batch_sizes)]))
            self.batch_size = min(seconds, key=seconds.__getitem__)

    @torch.inference_mode()
    def __call__(self, clips: pd.DataFrame) -> list[_Output]:
        rows = list(clips.itertuples())
        outputs = []
        for start in Bar(range(0, len(rows), self.batch_size), desc="Stock transformers", delay=5):
            batch = rows[start : start + self.batch_size]
            outputs += self._run([read_audio(Path(c.path), span_of(c)).samples for c in batch])
        return outputs


def encoder(model: str) -> StockModel[np.ndarray]:
    """Open an encoder that gives each layer's mean and standard deviation over a clip's frames."""
    from transformers import AutoModel, Wav2Vec2FeatureExtractor, WhisperFeatureExtractor

    checkpoint = open_checkpoint(model)
    device = choose_hardware().device
    network = checkpoint.load(AutoModel, ()).to(device)
    batch_sizes: Sequence[int] = _BATCH_SIZES
    if network.config.model_type == "whisper":
        front_end = WhisperFeatureExtractor(feature_size=network.config.num_mel_bins)
        network = network.encoder
    else:
        front_end = Wav2Vec2FeatureExtractor.from_dict(checkpoint.preprocessor())
        batch_sizes = [1]  # padding would change wav2vec 2.0

    def run(audio: list[np.ndarray]) -> list[np.ndarray]:
        inputs = front_end(audio, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        values = inputs[front_end.model_input_names[0]].to(device)
        output = network(values, output_hidden_states=True)
        vectors = []
        for row, samples in enumerate(audio):
            frames = math.ceil(len(samples) / _SAMPLES_A_FRAME)
            layers = torch.stack([layer[row, :frames] for layer in output.hidden_states])
            pooled = torch.cat([layers.mean(dim=1), layers.std(dim=1, correction=0)], dim=1)
            vectors.append(pooled.flatten().cpu().numpy())
        return vectors

    return StockModel(run, batch_sizes)


def transcriber(model: str, language: str | None) -> StockModel[str]:
    """Open the pipeline, told the language and to decode greedily, both of which make it faster."""
    from transformers import WhisperForConditionalGeneration, pipeline

    checkpoint = open_checkpoint(model)
    network = checkpoint.load(WhisperForConditionalGeneration, ())
    processor = checkpoint.load_processor(with_audio=True)
    options: dict[str, object] = {"num_beams": 1}
    if getattr(network.generation_config, "is_multilingual", False):
        options |= {"language": language, "task": "transcribe"}
    parts = {"tokenizer": processor.tokenizer, "feature_extractor": processor.feature_extractor}
    device = choose_hardware().device
    with quiet():
        transcribe = pipeline("automatic-speech-recognition", network, device=device, **parts)

    def run(audio: list[np.ndarray]) -> list[str]:
        with quiet():
            outputs = transcribe(audio, batch_size=len(audio), generate_kwargs=options)
        return [output["text"].strip() for output in outputs]

    return StockModel(run, _BATCH_SIZES)


def bootstrap_intervals(predictions: pd.DataFrame, seed: int) -> np.ndarray:
    """Return the 95% intervals of UAR, accuracy and macro-F1, from a bootstrap over speakers."""
    codes, _ = pd.factorize(predictions[["label", "prediction"]].to_numpy().ravel())
    labels, predicted = codes.reshape(-1, 2).T
    groups = list(predictions.groupby("group").indices.values())
    rng = np.random.RandomState(seed)
    draws = []
    with quiet():
        for _ in range(BOOTSTRAP_DRAWS):
            rows = np.concatenate([groups[n] for n in rng.randint(len(groups), size=len(groups))])
            y_true = labels[rows]
            y_pred = predicted[rows]
            uar = metrics.balanced_accuracy_score(y_true, y_pred)
            accuracy = metrics.accuracy_score(y_true, y_pred)
            draws.append([uar, accuracy, metrics.f1_score(y_true, y_pred, average="macro")])
    return np.percentile(draws, [2.5, 97.5], axis=0)


@dataclass(eq=False, repr=False)
class VectorClassifier(System):
    """Stock's logistic regression, or tonebench's ridge, on vectors that are already computed."""

    name: str
    ids: pd.Series  # the clip of each vector
    vectors: np.ndarray | list[np.ndarray]
    is_stock: bool
    seconds: float = 0  # spent on fitting

    def vectors_of(self, clips: pd.DataFrame) -> np.ndarray:
        return np.stack([self.vectors[row] for row in positions(clips["id"], self.ids)])

    def fit(
        self, clips: pd.DataFrame, seed: int, validation: pd.DataFrame | None = None
    ) -> "_FittedClassifier":
        vectors = self.vectors_of(clips)
        labels = clips["label"].to_numpy()
        start = time.perf_counter()
        if self.is_stock:
            regression = LogisticRegression(class_weight="balanced", max_iter=1000)
            model = make_pipeline(StandardScaler(), regression).fit(vectors, labels)
        else:
            model = TunedRidge(seed).fit(vectors, labels, groups_of(clips).to_numpy())
        self.seconds += time.perf_counter() - start
        return _FittedClassifier(self, model)


@dataclass(frozen=True, eq=False)
class _FittedClassifier:
    system: VectorClassifier
    model: Pipeline | TunedRidge

    def predict(self, clips: pd.DataFrame) -> pd.DataFrame:
        predicted = self.model.predict(self.system.vectors_of(clips))
        return pd.DataFrame({"prediction": predicted, "status": "ok"}, clips.index)

    def predict_held_out(self) -> pd.DataFrame:
        raise NotImplementedError  # nothing is tuned on them


def timed(work: Callable[[], _Result]) -> tuple[_Result, float]:
    """Return what a call gives, and the seconds that it took."""
    start = time.perf_counter()
    result = work()
    return result, time.perf_counter() - start


@contextmanager
def empty_cache() -> Iterator[None]:
    """Use a new cache for a while, so that nothing is found in it."""
    before = os.environ.get("TONEBENCH_CACHE", "")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TONEBENCH_CACHE"] = scratch
        try:
            yield
        finally:
            os.environ["TONEBENCH_CACHE"] = before


def time_both(
    stock: StockModel[_Output], tonebench: Callable[[pd.DataFrame], _Result], clips: pd.DataFrame
) -> tuple[list[_Output], _Result, dict[str, float]]:
    """Return stock's outputs, tonebench's, and their row of the table of timings.

    tonebench runs between the two halves of stock's clips, so a machine that drifts affects both
    alike. Its time includes checking each file, and writing a cache that starts empty.
    """
    half = len(clips) // 2
    stock.warm_up(clips)
    first_half, first_seconds = timed(lambda: stock(clips[:half]))
    with empty_cache():
        _, checking_seconds = timed(lambda: inspect_clips(clips))
        result, seconds = timed(lambda: tonebench(clips))
    second_half, second_seconds = timed(lambda: stock(clips[half:]))
    timing = {
        "stock": first_seconds + second_seconds,
        "ours": checking_seconds + seconds,
        "checking": checking_seconds,
        "clips": len(clips),
        "audio": clips["duration"].sum(),
        "batch": stock.batch_size,
    }
    return first_half + second_half, result, timing
