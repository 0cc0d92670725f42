"""Altered copies of the training clips: the options `+augment`, `+robust` and `+train-on`."""

from typing import TYPE_CHECKING

import pandas as pd

from tonebench.systems.specification import Option, Specification, switch
from tonebench.wording import listing

if TYPE_CHECKING:
    from tonebench.corpora.degradation import Degradation

AUGMENT_SPEEDS = (0.9, 1.1)
ROBUST_COPIES = 2


def _read_conditions(text: str) -> "list[Degradation]":
    """A bar parts conditions. Since a plus starts the next option, & joins a condition's steps."""
    from tonebench.corpora.degradation import open_conditions  # slow to import

    return open_conditions([condition.replace("&", "+") for condition in text.split("|")])


AUGMENT = switch("augment")
ROBUST = switch("robust")
TRAIN_ON: "Option[list[Degradation]]" = Option("train-on", _read_conditions, [])


class TrainingCopies:
    """The copies that a system's options ask for. They are made from one fold's training clips."""

    def __init__(self, spec: Specification | None = None) -> None:
        spec = spec or Specification("")
        self.speeds = AUGMENT_SPEEDS if spec.value(AUGMENT) else ()
        self._is_robust = spec.value(ROBUST)
        self._conditions = spec.value(TRAIN_ON)

    @property
    def are_degraded(self) -> bool:
        return self._is_robust or bool(self._conditions)

    def of(self, clips: pd.DataFrame, seed: int) -> list[pd.DataFrame]:
        """Return sets of copies, each in the clips' order. Any second speaker is among them."""
        if not (self.speeds or self.are_degraded):
            return []
        from tonebench.corpora.degradation import at_speed, varied

        copies = [at_speed(clips, speed) for speed in self.speeds]
        if self._is_robust:
            copies += [varied(clips, seed, number) for number in range(ROBUST_COPIES)]
        return copies + [condition.apply(clips, clips, seed) for condition in self._conditions]

    def describe(self) -> str:
        """Return what a system's method ends with, which is nothing if there are no copies."""
        phrases = []
        if self.speeds:
            phrases.append(", with training clips also played 10% slower and faster")
        if self._is_robust:
            from tonebench.media.variation import DESCRIPTION

            phrases.append(f", with {ROBUST_COPIES} copies of each training clip in {DESCRIPTION}")
        if names := [condition.name for condition in self._conditions]:
            phrases.append(f", with a copy of each training clip under {listing(names, limit=20)}")
        return "".join(phrases)

    def provenance(self) -> dict[str, object]:
        """Name the kinds of condition that are trained on, if any, for the ladder to mark."""
        kinds = {step.kind for each in self._conditions for step in each.condition.steps}
        if self._is_robust:
            from tonebench.media.variation import KINDS

            kinds.update(KINDS)
        return {"trained_conditions": sorted(kinds)} if kinds else {}
