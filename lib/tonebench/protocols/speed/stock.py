"""The other side of each comparison: transformers and scikit-learn, as they are usually written."""

import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tonebench.corpora.corpus import span_of
from tonebench.media.audio import SAMPLE_RATE, read_audio
from tonebench.models.checkpoint import open_checkpoint, quiet
from tonebench.models.hardware import choose_hardware
from tonebench.progress import Bar

BOOTSTRAP_DRAWS = 1000

_BATCH_SIZES = (8, 1)


def _read(clip: Any) -> np.ndarray:
    return read_audio(Path(clip.path), span_of(clip)).samples


class Stock:
    """In float32, from the files."""

    def __init__(self, run: Callable[[list[Any]], list[Any]], sizes: Sequence[int]) -> None:
        self._run, self._sizes, self.batch_size = run, sizes, sizes[0]

    def warm_up(self, clips: pd.DataFrame) -> None:
        """And find its fastest batch size, since the comparison is with stock at its best."""
        self(clips[:1])
        seconds = {}
        for size in self._sizes if len(self._sizes) > 1 else ():
            self.batch_size, start = size, time.perf_counter()
            self(clips[: max(self._sizes)])
            seconds[self.batch_size] = time.perf_counter() - start
        self.batch_size = min(seconds, key=seconds.__getitem__, default=self.batch_size)

    @torch.inference_mode()
    def __call__(self, clips: pd.DataFrame) -> list[Any]:
        rows = list(clips.itertuples())
        starts = Bar(range(0, len(rows), self.batch_size), desc="Stock transformers", delay=5)
        return [one for start in starts for one in self._run(rows[start : start + self.batch_size])]


def encoder(model: str) -> Stock:
    """The mean and standard deviation of every layer, over the clip's own frames."""
    from transformers import AutoModel, Wav2Vec2FeatureExtractor, WhisperFeatureExtractor

    checkpoint, device = open_checkpoint(model), choose_hardware().device
    network = checkpoint.load(AutoModel, ()).to(device)
    if is_whisper := network.config.model_type == "whisper":
        front_end = WhisperFeatureExtractor(feature_size=network.config.num_mel_bins)
    else:
        front_end = Wav2Vec2FeatureExtractor.from_dict(checkpoint.preprocessor())

    def run(clips: list[Any]) -> list[np.ndarray]:
        audio = list(map(_read, clips))
        given = front_end(audio, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        values = given[front_end.model_input_names[0]].to(device)
        output = (network.encoder if is_whisper else network)(values, output_hidden_states=True)
        vectors = []
        for row, samples in enumerate(audio):
            frames = math.ceil(len(samples) / 320)
            layers = torch.stack([layer[row, :frames] for layer in output.hidden_states])
            pooled = torch.cat([layers.mean(dim=1), layers.std(dim=1, correction=0)], dim=1)
            vectors.append(pooled.flatten().cpu().numpy())
        return vectors

    return Stock(run, _BATCH_SIZES if is_whisper else [1])  # padding would change wav2vec 2.0


def transcriber(model: str, language: str | None) -> Stock:
    """The pipeline, told the language and to decode greedily, both of which make it faster."""
    from transformers import WhisperForConditionalGeneration, pipeline

    checkpoint = open_checkpoint(model)
    network = checkpoint.load(WhisperForConditionalGeneration, ())
    processor = checkpoint.load_processor(with_audio=True)
    options: dict[str, Any] = {"num_beams": 1}
    if getattr(network.generation_config, "is_multilingual", False):
        options |= {"language": language, "task": "transcribe"}
    parts = {"tokenizer": processor.tokenizer, "feature_extractor": processor.feature_extractor}
    with quiet():
        hear = pipeline(
            "automatic-speech-recognition", network, device=choose_hardware().device, **parts
        )

    def run(clips: list[Any]) -> list[str]:
        with quiet():
            found = hear(list(map(_read, clips)), batch_size=len(clips), generate_kwargs=options)
        return [one["text"].strip() for one in found]

    return Stock(run, _BATCH_SIZES)


def classifier() -> Any:
    return make_pipeline(
        StandardScaler(), LogisticRegression(class_weight="balanced", max_iter=1000)
    )


def scores_with_intervals(predictions: pd.DataFrame, seed: int) -> np.ndarray:
    """UAR, accuracy and macro-F1 in each draw of a bootstrap over speakers."""
    true, said = (
        pd.factorize(predictions[["label", "prediction"]].to_numpy().ravel())[0].reshape(-1, 2).T
    )
    groups, chance = (
        list(predictions.groupby("group").indices.values()),
        np.random.RandomState(seed),
    )
    draws = []
    with quiet():
        for _ in range(BOOTSTRAP_DRAWS):
            rows = np.concatenate(
                [groups[n] for n in chance.randint(len(groups), size=len(groups))]
            )
            sides = true[rows], said[rows]
            uar, accuracy = metrics.balanced_accuracy_score(*sides), metrics.accuracy_score(*sides)
            draws.append([uar, accuracy, metrics.f1_score(*sides, average="macro")])
    return np.percentile(draws, [2.5, 97.5], axis=0)
