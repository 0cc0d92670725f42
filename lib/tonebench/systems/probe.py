"""A linear model on fixed features, and the kind `probe:MODEL`: one on a frozen encoder."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Protocol

import numpy as np
import pandas as pd
import safetensors.numpy

from tonebench.cache import Cache, hash_of
from tonebench.corpora.audit import Audit
from tonebench.corpora.corpus import groups_of
from tonebench.corpora.folds import linked_groups
from tonebench.corpora.targets import ratings_of, strata_of, targets_of
from tonebench.errors import InputError
from tonebench.models.features import Extractor, Features
from tonebench.records import Finding
from tonebench.systems import adaptation, distance, ridge, ridge_regression
from tonebench.systems.adaptation import ADAPT, Adaptation, check_adaptation
from tonebench.systems.ridge_regression import TunedRidgeRegression
from tonebench.systems.saved import (
    ENCODER,
    WEIGHTS,
    Description,
    SavedClassifier,
    SavedFolder,
    SavedForm,
    describe_outputs,
    output_names,
    reporting_damage,
)
from tonebench.systems.specification import Kind, Specification, switch
from tonebench.systems.system import SavedFiles, System, answers_from
from tonebench.systems.training_copies import AUGMENT, ROBUST, TRAIN_ON, TrainingCopies

if TYPE_CHECKING:
    from tonebench.models.encoder import Encoder

_TRAINING_OPTIONS = (ROBUST, TRAIN_ON, ADAPT)

# The parts of an extractor's recipe that a saved probe's weights depend on. The device, the float
# width and the library's version change only the rounding.
_DEFINING_SETTINGS = (
    "family",
    "revision",
    "padded",
    "normalised",
    "rules",
    "trimmed",
    "first_layer",
    "int8_rules",
)


class Handcrafted(Extractor, Protocol):
    """An extractor that needs no model."""

    method: str  # a phrase for its features

    def columns(self) -> list[str]:
        """Name each feature."""


@dataclass(frozen=True, eq=False)
class TrainedProbe:
    """One fit of a `RidgeProbe`."""

    features: Features
    names: list[str]  # of the classes, or of the targets
    are_ratings: bool
    weights: np.ndarray  # features × names, with the biases as a last row
    out_of_fold: pd.DataFrame  # the outputs for training clips; NaN where there are none
    adaptation: Adaptation | None = None

    def outputs(self, clips: pd.DataFrame) -> pd.DataFrame:
        """Return each class's probability, or each target's rating."""
        apply = ridge.apply_weights if self.are_ratings else ridge.predict_probabilities
        vectors: ridge.Vectors
        if self.adaptation:
            vectors = self.adaptation.apply(self.features.matrix(clips), clips)
        else:
            vectors = self.features.vectors(clips)
        return pd.DataFrame(apply(vectors, self.weights), clips.index, self.names)

    def predict(self, clips: pd.DataFrame) -> pd.DataFrame:
        return answers_from(self.outputs(clips), self.are_ratings)

    def predict_held_out(self) -> pd.DataFrame:
        return answers_from(self.out_of_fold.dropna(how="all"), self.are_ratings)


def tuned_ridge(
    are_ratings: bool, seed: int, tunes_on_copies: bool = False
) -> ridge.TunedRidge | TunedRidgeRegression:
    return TunedRidgeRegression(seed) if are_ratings else ridge.TunedRidge(seed, tunes_on_copies)


class RidgeProbe(System):
    """A ridge model on the vectors that an extractor gives. Vectors and fits are cached.

    `method` is a phrase for the features. Training also uses the `copies`, and `adapts_to` is
    the unit by which features are standardised, if any.
    """

    classifier = "class-balanced ridge classifier"
    can_rate = True

    def __init__(
        self,
        name: str,
        extractor: Extractor,
        method: str,
        copies: TrainingCopies | None = None,
        adapts_to: str | None = None,
    ) -> None:
        self.name = name
        self.extractor = extractor
        self.features = Features(extractor, name)
        self._copies = copies or TrainingCopies()
        self._adapts_to = adapts_to
        self.uses_test_audio = bool(self._adapts_to)
        self.method = method + self._copies.describe()
        if self._adapts_to:
            self.method += f", standardised by {self._adapts_to} with unlabelled test audio"
        self._fitted = 0  # in this run

    def prepare(self, clips: pd.DataFrame) -> None:
        self.features.keep_in_memory(clips)

    def fit(
        self, clips: pd.DataFrame, seed: int, validation: pd.DataFrame | None = None
    ) -> TrainedProbe:
        groups = linked_groups(clips, groups_of(clips))
        targets = targets_of(clips)
        y_true = ratings_of(clips).to_numpy() if targets else clips["label"].to_numpy()
        if targets:
            self.classifier = ridge_regression.DESCRIPTION

        cache = Cache("probes", {"features": dict(self.extractor.recipe), "rules": ridge.RULES})
        audio_hashes = clips["audio_hash"].tolist()
        inputs = [audio_hashes, y_true.tolist(), groups.tolist(), seed, *self._copies.speeds]
        copies = self._copies.of(clips, seed)
        if self._copies.are_degraded:
            inputs.append([copy["audio_hash"].tolist() for copy in copies])
        adapter = None
        if self._adapts_to:
            adapter = Adaptation.fit(self._adapts_to, self.features.matrix(clips))
            units = clips.filter(adaptation.UNITS).astype("str").to_dict("list")
            inputs.append([self._adapts_to, adaptation.RULES, units])
        weights_key = hash_of(["weights", inputs])
        held_out_key = hash_of(["held out", inputs])
        weights = cache.get_array(weights_key)
        held_out = cache.get_array(held_out_key)

        if weights is None or held_out is None:
            vectors = self._training_vectors([clips, *copies], adapter)
            model = tuned_ridge(bool(targets), seed, self._copies.are_degraded)
            model.fit(vectors, y_true, groups)
            weights = model.weights_
            held_out = model.held_out_
            cache.put_array(weights_key, weights)
            cache.put_array(held_out_key, held_out)
            self._fitted += 1

        names = targets or sorted(set(y_true))
        out_of_fold = pd.DataFrame(held_out, clips.index, names)
        return TrainedProbe(self.features, names, bool(targets), weights, out_of_fold, adapter)

    def _training_vectors(
        self, sets: list[pd.DataFrame], adapter: Adaptation | None = None
    ) -> list[np.ndarray]:
        """Return the vectors of the clips, and then of each set of copies, adapted on its own."""
        vectors: list[np.ndarray] = []
        for clips in sets:
            if adapter:
                vectors.extend(adapter.apply(self.features.matrix(clips), clips))
            else:
                vectors.extend(self.features.vectors(clips))
        return vectors

    def findings(self, audit: Audit, tested: pd.DataFrame) -> Iterator[Finding]:
        if self._adapts_to:
            yield from check_adaptation(self.name, self._adapts_to, audit.corpus.name, tested)

    def training_options(self) -> dict[str, object]:
        adapts = {"adapts_to": self._adapts_to} if self._adapts_to else {}
        return self._copies.provenance() | adapts

    def provenance(self) -> dict[str, object]:
        work = {**self.features.provenance(), "fitted": self._fitted}
        return {"method": self.method, **work, **self.training_options()}

    def saved_files(
        self, clips: pd.DataFrame, seed: int, validation: pd.DataFrame | None = None
    ) -> SavedFiles:
        """Return the weights, a summary of the features, and the encoder if not on the hub."""
        trained = self.fit(clips, seed)
        arrays = {"weights": np.ascontiguousarray(trained.weights)}
        if trained.adaptation:
            arrays |= {"mean": trained.adaptation.mean, "variance": trained.adaptation.variance}
        files = {WEIGHTS: safetensors.numpy.save(arrays)}

        groups = linked_groups(clips, groups_of(clips))
        folds = ridge.inner_folds(groups, strata_of(clips), seed)
        familiar = [clips, *self._copies.of(clips, seed)] if self._copies.are_degraded else [clips]
        vectors = self._training_vectors(familiar)
        if summary := distance.summarise_features(vectors, np.tile(folds, len(familiar))):
            files[distance.FILE] = summary.to_bytes()
        held_out = trained.predict_held_out().assign(fold=pd.Series(folds, clips.index))

        recipe = self.extractor.recipe
        features = {name: recipe[name] for name in _DEFINING_SETTINGS if name in recipe}
        if checkpoint := getattr(self.extractor, "checkpoint", None):
            features["model"] = checkpoint.name if checkpoint.on_hub else None
            if not checkpoint.on_hub:  # a path would not survive a move to another machine
                for path in checkpoint.files():
                    files[f"{ENCODER}/{path.name}"] = path.read_bytes()

        description: dict[str, object] = {
            "kind": "probe",
            **describe_outputs(trained.names, trained.are_ratings),
            "method": f"a {self.classifier} on {self.method}",
            "features": features,
        }
        if options := self.training_options():
            description["training_options"] = options
        return SavedFiles(description, files, held_out)


class _SavedAdaptingProbe(SavedClassifier):
    """A saved probe whose answers depend on which clips come together, and so are not kept."""

    uses_test_audio = True
    trained: TrainedProbe

    def prepare(self, clips: pd.DataFrame) -> None:
        self.trained.features.keep_in_memory(clips)

    def predict(self, clips: pd.DataFrame) -> pd.DataFrame:
        return self.as_rows(self.outputs(clips), clips)

    def findings(self, audit: Audit, tested: pd.DataFrame) -> Iterator[Finding]:
        assert self.trained.adaptation
        yield from super().findings(audit, tested)
        unit = self.trained.adaptation.unit
        yield from check_adaptation(self.name, unit, audit.corpus.name, tested)


def saved_family(description: Description) -> str | None:
    """Return the `family` in the recipe of a saved probe's features, or None for other systems."""
    return description["features"]["family"] if description["kind"] == "probe" else None


def restore_probe(spec: Specification, saved: SavedFolder, extractor: Extractor) -> System:
    """Put a saved probe's weights on an extractor, which must match the one they were fitted on."""
    with reporting_damage(saved.folder):
        trained_with = saved.description["features"]
        for setting in _DEFINING_SETTINGS:
            current = extractor.recipe.get(setting)
            if setting in trained_with and trained_with[setting] != current:
                raise InputError(
                    f"{spec.name} was trained on features with {setting} "
                    f"{trained_with[setting]!r}, and here they have {current!r}. "
                    "Upgrade tonebench, or train it again."
                )
        names = output_names(saved.description)
        arrays = safetensors.numpy.load((saved.folder / WEIGHTS).read_bytes())
        weights = arrays["weights"]
        adapter = None
        if unit := saved.description.get("training_options", {}).get("adapts_to"):
            adapter = Adaptation(unit, arrays["mean"], arrays["variance"])
        if weights.shape[1] != len(names):
            raise ValueError("its weights are for another number of classes")
        summary = None
        if distance.FILE in saved.description["files"]:
            summary = distance.FeatureSummary.from_bytes(
                (saved.folder / distance.FILE).read_bytes()
            )

    features = Features(extractor, spec.name)
    are_ratings = "targets" in saved.description
    trained = TrainedProbe(features, names, are_ratings, weights, pd.DataFrame(), adapter)
    distances = partial(_distances, summary, features) if summary else None
    if adapter is None:
        return SavedClassifier(spec, saved, trained.outputs, features.provenance, distances)
    system = _SavedAdaptingProbe(spec, saved, trained.outputs, features.provenance, distances)
    system.trained = trained
    return system


def _distances(
    summary: distance.FeatureSummary, features: Features, clips: pd.DataFrame
) -> np.ndarray:
    return summary.distances(features.vectors(clips))


def _with_options(spec: Specification, extractor: Extractor, method: str) -> RidgeProbe:
    return RidgeProbe(spec.name, extractor, method, TrainingCopies(spec), spec.value(ADAPT))


def handcrafted_kind(
    name: str, description: str, extractor: Callable[[], Handcrafted]
) -> Kind[System]:
    """Declare a probe on features that need no model. `name` is their recipe's family too."""

    def build(spec: Specification) -> RidgeProbe:
        features = extractor()
        return _with_options(spec, features, features.method)

    saved_form = SavedForm(
        matches=lambda saved: saved_family(saved) == name,
        restore=lambda spec, saved: restore_probe(spec, saved, extractor()),
    )
    return Kind(name, description, build, _TRAINING_OPTIONS, model="none", saved_form=saved_form)


def open_encoder(
    model: str, padded: bool = False, trim: bool = True, first_layer: int | None = None
) -> "Encoder":
    """Open an encoder on the fast path. By default, Whisper's lowest layers are left out."""
    from tonebench.models.encoder import Encoder
    from tonebench.models.hardware import choose_worker_hardware

    hardware = choose_worker_hardware()
    return Encoder(model, padded, hardware=hardware, trim=trim, first_layer=first_layer)


def describe_encoder(encoder: "Encoder", title: str, chosen: Sequence[int] | None = None) -> str:
    """Say what an encoder's vectors are, or those of its `chosen` layers."""
    recipe = encoder.recipe
    layers = f"layer {encoder.first_layer} and above" if encoder.first_layer else "every layer"
    if chosen:
        layers = f"layer {', '.join(map(str, chosen))}"
    method = f"the mean and standard deviation of {layers} of {title}, frozen"
    if recipe["family"] == "whisper":
        method += f" and run {'with' if recipe['padded'] else 'without'} its 30 s padding"
    if recipe["precision"] == "int8":
        method += " in 8-bit integers"
    if recipe.get("trimmed"):
        method += ", on clips trimmed of edge silence"
    return method


def _build(spec: Specification) -> RidgeProbe:
    padded = "padded" in spec.options
    trim = not padded and "whole" not in spec.options
    encoder = open_encoder(spec.model, padded, trim, first_layer=0 if padded else None)
    return _with_options(spec, encoder, describe_encoder(encoder, spec.title))


def _is_probe_on_encoder(description: Description) -> bool:
    return description["kind"] == "probe" and "model" in description["features"]


def _restore(spec: Specification, saved: SavedFolder) -> System:
    from tonebench.models.encoder import Encoder
    from tonebench.models.hardware import Hardware, choose_worker_hardware

    with reporting_damage(saved.folder):
        features = saved.description["features"]
        # The weights suit the features of one arithmetic, whatever this machine would choose.
        if "int8_rules" in features:
            hardware = Hardware("cpu", "float32", int8=True)
        else:
            hardware = replace(choose_worker_hardware(), int8=False)
        encoder = Encoder(
            features["model"] or str((saved.folder / ENCODER).absolute()),
            features["padded"],
            features["revision"],
            hardware=hardware,
            trim=features.get("trimmed", False),
            first_layer=features.get("first_layer", 0),
        )
    return restore_probe(spec, saved, encoder)


KIND = Kind(
    usage="probe:MODEL",
    description=(
        "a linear probe on a frozen Whisper, wav2vec 2.0, HuBERT or WavLM (hub id or folder); "
        "+robust trains on degraded copies too, +train-on=CONDITION on that one, and +augment on "
        "faster and slower ones; +adapt=corpus and +adapt=speaker use unlabelled test audio; "
        "+whole keeps edge silence, and +padded gives Whisper's stock features"
    ),
    build=_build,
    model="checkpoint",
    options=(*_TRAINING_OPTIONS, AUGMENT, switch("whole"), switch("padded")),
    saved_form=SavedForm(matches=_is_probe_on_encoder, restore=_restore),
)
