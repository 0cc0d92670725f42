"""The base of finished models, which are not trained here: their outputs become predictions."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from tonebench.corpora.audit import Audit
from tonebench.corpora.legend import Legend, read_legend
from tonebench.corpora.targets import is_usual_target, targets_of, without_truth
from tonebench.errors import InputError
from tonebench.labels import class_key
from tonebench.metrics.calibration import adds_up
from tonebench.records import Finding
from tonebench.systems.rating_answers import match_targets
from tonebench.systems.specification import Option, Specification
from tonebench.systems.system import Predictor, System
from tonebench.wording import count, listing

LEGEND_ADVICE = "Add +legend=angry,happy,... to the system, in the order of its numbers."


def _parse_legend(text: str) -> Legend:
    # A bar may stand for a comma, which would end the system in a list of systems.
    return read_legend(text.replace("|", ","))


LEGEND_OPTION = Option("legend", _parse_legend, Legend(), in_name=False)


@dataclass(frozen=True)
class Failure:
    """Stands for the output on a clip on which the model failed."""

    cause: str


# What a model gives for one clip: a label, numbers by name, a failure, or nothing.
Output: TypeAlias = str | dict[str, float] | Failure | None


class Pretrained(System):
    """A model that is used as it is. A subclass defines `outputs`, and adds to `provenance`."""

    learns = False
    can_rate = True

    def __init__(self, spec: Specification) -> None:
        self.name = spec.name
        self.legend = spec.value(LEGEND_OPTION)
        self.declared_exposure = spec.exposure
        self.classes: list[str] = []  # set by a subclass that knows them before it is run
        self.asked_targets: list[str] = []  # empty while it is asked for classes
        self._outputs: dict[str, Output] = {}  # by audio hash

    def outputs(self, clips: pd.DataFrame) -> list[Output]:
        """Run the model, and return its output for each clip, in its own labels or numbers."""
        raise NotImplementedError

    def apply_legend(self, labels: list[str]) -> list[str]:
        """Return the class that each of the model's labels stands for."""
        self.legend.check(labels, self.name)
        classes = [self.legend.name(label) for label in labels]
        if len(set(map(class_key, classes))) < len(classes):
            raise InputError(f"{self.name} has two outputs for one class: {listing(classes, 12)}.")
        return classes

    def check(self, audit: Audit) -> None:
        self._ask_for(audit.corpus.targets)
        if audit.corpus.targets:
            return
        corpus_classes = sorted(set(audit.clips["label"]))
        shared = set(map(class_key, self.classes)) & set(map(class_key, corpus_classes))
        if self.classes and not shared:
            raise InputError(
                f"{self.name} ({listing(self.classes, 12)}) and {audit.corpus.name} "
                f"({listing(corpus_classes, 12)}) have no class in common."
            )

    def _ask_for(self, targets: list[str]) -> None:
        """Take note of the targets, or of there being none, and refuse what the model lacks."""
        if targets and self.classes:
            raise InputError(
                f"{self.name} predicts classes ({listing(self.classes)}), not ratings."
            )
        if self.targets and not targets:
            raise InputError(
                f"{self.name} predicts ratings ({listing(self.targets)}), and not classes. Name "
                "the corpus's columns of ratings with --target."
            )
        if self.targets:
            match_targets(self.targets, targets, self.name)
        if bool(targets) != bool(self.asked_targets):
            self._outputs.clear()
        self.asked_targets = targets

    def prepare(self, clips: pd.DataFrame) -> None:
        """Run the model once on each sound that it has not been run on."""
        distinct = clips.drop_duplicates("audio_hash")
        new = distinct[[audio_hash not in self._outputs for audio_hash in distinct["audio_hash"]]]
        if len(new):
            self._outputs.update(zip(new["audio_hash"], self.outputs(new), strict=True))

    def fit(
        self, clips: pd.DataFrame, seed: int, validation: pd.DataFrame | None = None
    ) -> Predictor:
        self._ask_for(targets_of(clips))
        return _PretrainedPredictor(self, without_truth(clips))

    def predict(self, clips: pd.DataFrame) -> pd.DataFrame:
        """Return a row for each clip, as `Predictor.predict` does."""
        self.prepare(clips)
        outputs = [self._outputs[audio_hash] for audio_hash in clips["audio_hash"]]
        return self.as_rows(outputs, clips)

    def as_rows(self, outputs: list[Output], clips: pd.DataFrame) -> pd.DataFrame:
        """Turn the model's output for each clip into what `predict` returns."""
        if self.asked_targets:
            rows = pd.DataFrame(map(self._rating_row, outputs), clips.index)
            return rows.reindex(columns=[*self.asked_targets, "status"])
        return pd.DataFrame(map(self._row, outputs), clips.index).astype({"prediction": "str"})

    def _rating_row(self, output: Output) -> dict[str, object]:
        if not isinstance(output, dict):
            return {"status": "failed" if isinstance(output, Failure) else "missing"}
        ratings = {self.legend.name(name): rating for name, rating in output.items()}
        names = match_targets(list(ratings), self.asked_targets, self.name)
        answers = {t: ratings[name] for t, name in zip(self.asked_targets, names, strict=True)}
        if not np.isfinite(list(answers.values())).all():
            return {"status": "failed"}
        return {**answers, "status": "ok"}

    def _row(self, output: Output) -> dict[str, object]:
        if output is None:
            return {"prediction": None, "status": "missing"}
        if isinstance(output, Failure):
            return {"prediction": None, "status": "failed"}
        if isinstance(output, str):
            return {"prediction": self.apply_legend([output])[0], "status": "ok"}
        if all(map(is_usual_target, output)):
            raise InputError(f"{self.name} gives ratings ({listing(output)}). Add --target.")

        scores = dict(zip(self.apply_legend(list(output)), output.values(), strict=True))
        best = max(sorted(scores), key=scores.__getitem__)  # of equals, the first in the alphabet
        row: dict[str, object] = {"prediction": best, "status": "ok"}
        if _are_probabilities(output):
            total = sum(scores.values())
            row |= {f"p_{name}": score / total for name, score in scores.items()}
        return row

    def exposure(self, audit: Audit) -> str:
        return self.declared_exposure or "undeclared"

    def findings(self, audit: Audit, tested: pd.DataFrame) -> Iterator[Finding]:
        outputs = [self._outputs.get(audio_hash) for audio_hash in tested["audio_hash"]]

        if causes := [output.cause for output in outputs if isinstance(output, Failure)]:
            message = f"{self.name} failed on {count(len(causes), 'clip')}, first: {causes[0]}."
            yield Finding("system_failed", "warning", audit.corpus.name, message)

        scored = [output for output in outputs if isinstance(output, dict)]
        unscaled = sum(not _are_probabilities(scores) for scores in scored)
        if unscaled and not self.asked_targets:
            message = (
                f"{self.name} gives scores that do not add up to 1 for {count(unscaled, 'clip')}. "
                "The highest is its answer, and calibration leaves those clips out."
            )
            yield Finding("not_probabilities", "warning", audit.corpus.name, message)

    def provenance(self) -> dict[str, object]:
        if self.legend:
            return {"legend": dict(self.legend.names), "learns": False}
        return {"learns": False}


@dataclass(frozen=True, eq=False)
class _PretrainedPredictor:
    """The model learns nothing from the training clips, so all of them count as held out."""

    system: Pretrained
    train: pd.DataFrame

    def predict(self, clips: pd.DataFrame) -> pd.DataFrame:
        return self.system.predict(clips)

    def predict_held_out(self) -> pd.DataFrame:
        return self.system.predict(self.train)


def _are_probabilities(scores: dict[str, float]) -> bool:
    values = list(scores.values())
    return min(values) >= 0 and bool(adds_up(np.array(sum(values)), len(values)))
