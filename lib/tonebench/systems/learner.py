"""What every system that trains a user's model shares: seeds, inner folds and checked answers."""

import random
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tonebench.corpora.corpus import groups_of
from tonebench.corpora.folds import assign_folds, linked_groups
from tonebench.corpora.targets import strata_of, without_truth
from tonebench.errors import InputError
from tonebench.labels import class_key
from tonebench.metrics.calibration import adds_up
from tonebench.systems.rating_answers import match_targets
from tonebench.systems.system import Predictor, SavedFiles, System, predictions_from
from tonebench.systems.user_errors import ModelError
from tonebench.wording import count, listing

HELD_OUT_FOLDS = 3  # each is another fit, so there are few

Predict = Callable[[pd.DataFrame], pd.DataFrame]  # from clips to what `Predictor.predict` returns


class Learner(System):
    """A system that trains a fresh copy of a user's model. A subclass defines `train`."""

    can_rate = True

    def train(self, clips: pd.DataFrame, seed: int) -> Predict:
        """Fit a fresh copy on labelled clips, and return the function that predicts with it."""
        raise NotImplementedError

    def fit(
        self, clips: pd.DataFrame, seed: int, validation: pd.DataFrame | None = None
    ) -> Predictor:
        return _Fit(self, clips, seed, self.train(clips, seed))

    def check_saveable(self) -> None:
        raise self._cannot_save()

    def saved_files(
        self, clips: pd.DataFrame, seed: int, validation: pd.DataFrame | None = None
    ) -> SavedFiles:
        raise self._cannot_save()

    def _cannot_save(self) -> InputError:
        return InputError(
            f"{self.name} cannot be saved: it holds Python objects of yours, and tonebench never "
            "writes a pickle. A Probe on named features, without a classifier or layers, can be."
        )


@dataclass(frozen=True, eq=False)
class _Fit:
    system: Learner
    train: pd.DataFrame
    seed: int
    trained: Predict

    def predict(self, clips: pd.DataFrame) -> pd.DataFrame:
        return self.trained(clips)

    def predict_held_out(self) -> pd.DataFrame:
        """Train again in inner speaker folds. A fold that would lose a class is passed over."""
        train = self.train
        groups = linked_groups(train, groups_of(train))
        tables = []
        strata = strata_of(train)
        for kept, held_out in inner_folds(groups, strata, HELD_OUT_FOLDS, self.seed):
            if set(strata[kept]) == set(strata):
                predict = self.system.train(train.iloc[kept], self.seed)
                tables.append(predict(without_truth(train.iloc[held_out])))
        return pd.concat(tables) if tables else pd.DataFrame(columns=["prediction", "status"])


def inner_folds(
    groups: np.ndarray, labels: pd.Series | np.ndarray, folds: int, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the positions to train and to test on, in up to `folds` folds of whole groups."""
    numbers = assign_folds(groups, np.asarray(labels), min(folds, len(set(groups))), seed)
    for number in np.unique(numbers):
        yield np.flatnonzero(numbers != number), np.flatnonzero(numbers == number)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed Python's, NumPy's and any PyTorch's global generators, and restore them afterwards."""
    with ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002 - the one that a user's code falls back on
        if torch := sys.modules.get("torch"):
            restore.enter_context(torch.random.fork_rng())
            torch.manual_seed(seed)
        yield


def read_answers(returned: object, clips: pd.DataFrame, classes: list[str]) -> pd.DataFrame:
    """Check a label or a row of probabilities for each clip, and return them as predictions."""
    answers = _in_order(_as_table(returned), clips)
    is_missing = answers.isna() if isinstance(answers, pd.Series) else answers.isna().any(axis=1)
    if ids := clips["id"][is_missing].tolist():
        raise ModelError(f"predict gave NaN or None for {count(len(ids), 'clip')}: {listing(ids)}.")
    if isinstance(answers, pd.Series):
        labels = answers.astype("str")
        names = _class_of(labels.unique().tolist(), classes)
        return pd.DataFrame({"prediction": labels.map(names), "status": "ok"})

    written = [str(column).removeprefix("p_") for column in answers]
    names = _class_of(written, classes)
    if len(set(names.values())) < len(written):
        raise ModelError(f"predict gave two columns for one class: {listing(written, limit=12)}.")
    shares = answers.set_axis(list(names.values()), axis="columns")
    shares = shares.apply(pd.to_numeric, errors="coerce").astype(float)
    totals = shares.sum(axis="columns", skipna=False)
    is_valid = shares.ge(0).all(axis="columns") & adds_up(totals.to_numpy(), len(written))
    if ids := clips["id"][~is_valid].tolist():
        raise ModelError(
            f"predict gave numbers that are no probabilities for {count(len(ids), 'clip')} "
            f"({listing(ids, limit=3)}). Each row must add up to 1, as after a softmax."
        )
    return predictions_from(shares.div(totals, axis="index"))


def read_ratings(returned: object, clips: pd.DataFrame, targets: list[str]) -> pd.DataFrame:
    """Check a number for each clip and target, and return them as predictions."""
    if isinstance(returned, pd.Series):
        returned = returned.to_frame(0)
    try:
        table = pd.DataFrame(returned.tolist() if hasattr(returned, "tolist") else returned)
        table = table.rename(columns=str)
        columns = match_targets(list(table.columns), targets, "predict")
        ratings = _in_order(table[columns].astype(float), clips).set_axis(targets, axis="columns")
    except ModelError:
        raise
    except InputError as error:
        raise ModelError(str(error)) from None
    except (TypeError, ValueError):
        raise ModelError(
            "predict must return a number for each clip, or a DataFrame with a column for each "
            f"target, and gave {returned!r:.60}."
        ) from None
    if ids := clips["id"][~np.isfinite(ratings).all(axis="columns")].tolist():
        raise ModelError(f"predict gave no number for {count(len(ids), 'clip')}: {listing(ids)}.")
    return ratings.assign(status="ok")


def _as_table(returned: object) -> pd.Series | pd.DataFrame:
    if isinstance(returned, pd.Series | pd.DataFrame):
        return returned
    values = returned.tolist() if hasattr(returned, "tolist") else returned
    is_list = isinstance(values, list | tuple)
    if not isinstance(values, list | tuple) or not all(map(pd.api.types.is_scalar, values)):
        gave = "rows of numbers without their classes" if is_list else f"{returned!r:.60}"
        raise ModelError(
            "predict must return a label for each clip, or a DataFrame with a column of "
            f"probabilities for each class, and gave {gave}."
        )
    return pd.Series(values, dtype=object)


def _in_order(answers: pd.Series | pd.DataFrame, clips: pd.DataFrame) -> pd.Series | pd.DataFrame:
    """Put answers under the clips' index. Those that are indexed by id or by row follow that."""
    if len(answers) != len(clips):
        gave = count(len(answers), "answer")
        raise ModelError(f"predict gave {gave} for {count(len(clips), 'clip')}.")
    for keys in (pd.Index(clips["id"]), pd.RangeIndex(len(clips))):
        if set(answers.index) == set(keys):
            return answers.loc[keys].set_axis(clips.index)
    return answers.set_axis(clips.index)


def _class_of(labels: list[str], classes: list[str]) -> dict[str, str]:
    by_key = {class_key(name): name for name in classes}
    if unknown := [label for label in labels if class_key(label) not in by_key]:
        raise ModelError(
            f"predict gave {listing(map(repr, unknown))}, and the classes that it was trained on "
            f"are {listing(classes, limit=12)}."
        )
    return {label: by_key[class_key(label)] for label in labels}
