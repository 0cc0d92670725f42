"""What the systems that train by epochs share: options, validation clips and cached fits."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from tonebench.cache import Cache, hash_of
from tonebench.corpora.audit import Audit
from tonebench.corpora.corpus import groups_of
from tonebench.corpora.folds import assign_folds, linked_groups
from tonebench.corpora.targets import (
    can_learn_from,
    strata_of,
    targets_of,
    truth_columns,
)
from tonebench.errors import InputError
from tonebench.systems.specification import Option
from tonebench.systems.training_copies import TrainingCopies
from tonebench.wording import listing

if TYPE_CHECKING:
    from tonebench.models.training import Trainer, Weights

RATE_LIMITS = (1e-12, 1e12)
_VALIDATION_FOLDS = 10  # one of them is held out


def schedule_options(
    *, epochs: int, patience: int, rate: float, decay: float, batch: int
) -> tuple[Option[float], ...]:
    """Return the options that set a `training.Schedule`, with these defaults."""
    return (
        Option("epochs", int, epochs, limits=(1, 1000)),
        Option("patience", int, patience, limits=(1, 1000)),
        Option("rate", float, rate, limits=RATE_LIMITS),
        Option("decay", float, decay, limits=(0, 1)),
        Option("batch", int, batch, limits=(1, 4096)),
        Option("accumulate", int, 1, limits=(1, 4096)),
    )


@dataclass(frozen=True, eq=False)
class Fit:
    """The data and the seed of one fit."""

    key: str  # the hash of all that the weights depend on
    train: pd.DataFrame
    validation: pd.DataFrame
    classes: list[str]  # empty if it is on ratings
    seed: int


class TrainingRun(NamedTuple):
    """A trainer at the untrained weights, and how to store the weights that it finds."""

    trainer: "Trainer"
    serialise: "Callable[[Weights], bytes]"


class FitCache:
    """The fits of one system. Each is trained once, and its weights wait in the cache.

    `kind` and `recipe` are those of a `Cache`, and `system` is the name to use in messages.
    `copies` are those of the training clips that `start_training` adds.
    """

    def __init__(
        self,
        kind: str,
        recipe: Mapping[str, object],
        system: str,
        start_training: Callable[[Fit], TrainingRun],
        copies: TrainingCopies | None = None,
    ) -> None:
        self._copies = copies or TrainingCopies()
        self._recipe = dict(recipe)
        self._cache = Cache(kind, recipe)
        self._system = system
        self._start_training = start_training
        self._histories: dict[str, dict[str, object]] = {}  # by the fit's key
        self._trained = 0  # in this run

    def get_or_train(self, clips: pd.DataFrame, seed: int, validation: pd.DataFrame | None) -> Fit:
        """Train on these clips, unless the cache already holds that fit."""
        if validation is None:
            train, validation = _split_validation(clips, seed, self._system)
        else:
            require_trained(set(validation["label"]), clips, self._system)
            train = clips

        columns = ["audio_hash", *truth_columns(clips)]
        train = train.sort_values(columns)
        validation = validation.sort_values(columns)
        content = [train[columns].to_numpy().tolist(), validation[columns].to_numpy().tolist()]
        content += [copy["audio_hash"].tolist() for copy in self._copies.of(train, seed)]
        key = hash_of([self._recipe, seed, content])
        fit = Fit(key, train, validation, sorted(set(train.get("label", []))), seed)

        if self._cache.get_json(f"{key}-curve") is None:
            self._train(fit)
        self._histories[key] = {
            "clips": len(train),
            "validation_clips": len(validation),
            **self._cache.get_json(f"{key}-curve"),
        }
        return fit

    def weights(self, fit: Fit) -> bytes:
        """Return a fit's weights, and train it again if the cache has lost them."""
        return self._cache.get_bytes(fit.key) or self._train(fit)

    def _train(self, fit: Fit) -> bytes:
        run = self._start_training(fit)
        checkpoint_key = f"{fit.key}-checkpoint"
        best, progress = run.trainer.run(self._cache, checkpoint_key)
        weights = run.serialise(best)
        history = {
            "best_epoch": progress.best_epoch,
            "seconds": round(progress.seconds),
            "curve": progress.curve,
        }
        self._cache.put_bytes(fit.key, weights)
        self._cache.put_json(f"{fit.key}-curve", history)
        self._cache.remove(checkpoint_key)
        self._trained += 1
        return weights

    def histories(self) -> list[dict[str, object]]:
        """Return the sizes, best epoch, duration and learning curve of each fit so far."""
        return list(self._histories.values())

    def provenance(self) -> dict[str, object]:
        return {"fitted": self._trained, "fits": self.histories()}


def _split_validation(
    clips: pd.DataFrame, seed: int, system: str
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Hold out about a tenth of the speakers, so that every class keeps some training clips.

    If no speakers can be spared, recordings are held out instead.
    """
    labels = strata_of(clips)
    speakers = linked_groups(clips, groups_of(clips))
    recordings = pd.factorize(clips["recording"])[0]
    for groups in (speakers, recordings):
        folds = assign_folds(groups, labels, min(_VALIDATION_FOLDS, len(set(groups))), seed)
        for fold in np.unique(folds):
            keeps_all = set(labels[folds != fold]) == set(labels)
            can_validate = not targets_of(clips) or can_learn_from(clips[folds == fold])
            if keeps_all and can_validate:
                return clips[folds != fold], clips[folds == fold]
    raise InputError(f"{system} needs more clips: none can be spared for validation.")


def require_trained_in_each_fold(audit: Audit, system: str) -> None:
    """Refuse a split in which a fold tests a class that it does not train on."""
    if not audit.split or audit.corpus.targets:
        return
    clips = audit.clips
    for fold in audit.split.folds:
        tested = set(clips["label"][clips["id"].isin(fold.test)])
        require_trained(tested, clips[clips["id"].isin(fold.train)], system)


def require_trained(classes: set[str], train: pd.DataFrame, system: str) -> None:
    """Refuse training clips that lack any of these classes."""
    if absent := sorted(classes - set(train["label"])):
        raise InputError(
            f"There are no training clips of {listing(map(repr, absent))}, so {system} cannot "
            "learn to answer that. Add clips of other speakers, or leave the class out."
        )
