"""Somebody's finished classifier, whose labels are matched to the corpus's by name."""

from typing import Any

import pandas as pd

from tonebench.corpora.legend import Legend
from tonebench.errors import InputError
from tonebench.labels import class_number
from tonebench.models.audio_classifier import AudioClassifier
from tonebench.models.features import Features
from tonebench.systems.pretrained import Pretrained, Reply
from tonebench.wording import listing


class Classifier(Pretrained):
    def __init__(
        self, name: str, model: AudioClassifier, title: str, legend: Legend, exposure: str | None
    ) -> None:
        super().__init__(name, legend, exposure)
        self._labels, self._title, self._scores = model.labels, title, Features(model, name)
        if legend and not legend.covers(model.labels):
            raise InputError(
                f"{name} names its classes {listing(model.labels, 12)}, and the legend "
                f"({legend}) explains none of them."
            )
        if all(map(class_number, legend.names)) and len(legend.names) > len(model.labels):
            raise InputError(f"{name} has {len(model.labels)} classes, and its legend more.")
        self.classes = self.named_classes(model.labels)
        self.require_names(self.classes)

    def replies(self, clips: pd.DataFrame) -> list[Reply]:
        scores = self._scores.matrix(clips).tolist()
        return [dict(zip(self._labels, row, strict=True)) for row in scores]

    def identity(self) -> dict[str, Any]:
        method = f"the audio classifier {self._title} with its own head"
        return {"method": method, "labels": self._labels, **self._scores.provenance()}
