"""Gradient descent with early stopping, which a killed run resumes at the step where it stopped.

Each step's batch and randomness follow from the seed alone, so no generator's state is stored.
"""

import json
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Protocol

import numpy as np
import safetensors.torch
import torch

from tonebench.cache import Cache, hash_of
from tonebench.errors import InputError
from tonebench.models.batching import batches_by_length, shuffled_batches
from tonebench.models.hardware import Hardware
from tonebench.progress import Bar, say
from tonebench.wording import listing

CHECKPOINT_SECONDS = 60
_WARM_UP = 0.1  # of all steps

Weights = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Schedule:
    epochs: int
    patience: int
    rate: float
    decay: float
    batch: int
    accumulate: int  # the fewest passes in which a batch's gradient is added up
    anneal: bool  # raise the rate from zero over the first steps, and lower it to zero at the end
    head_rate: float | None  # for the module's `head`, which starts from random weights


def schedule_of(settings: Mapping[str, Any]) -> Schedule:
    names = (setting.name for setting in fields(Schedule))
    values: dict[str, Any] = {name: settings.get(name.replace("_", "-")) for name in names}
    return Schedule(**values)


class Task(Protocol):
    module: torch.nn.Module
    ids: Sequence[str]  # of the training clips
    seconds: Sequence[float]

    def losses(self, positions: list[int]) -> tuple[torch.Tensor, int]:
        """The loss of each of these training clips, and how many of them are right."""

    def validate(self) -> tuple[float, float]:
        """The mean loss and the accuracy on the validation clips."""


@dataclass
class Progress:
    curve: list[dict[str, float]] = field(default_factory=list)  # a row for each finished epoch
    best_epoch: int = 0
    seconds: float = 0.0
    step: int = 0  # within the epoch
    loss: float = 0.0
    hits: int = 0


def weights_of(module: torch.nn.Module) -> Weights:
    """A copy of all that training changes."""
    frozen = {n for n, p in module.named_parameters(remove_duplicate=False) if not p.requires_grad}
    state = module.state_dict().items()
    return {n: w.detach().to("cpu", copy=True).contiguous() for n, w in state if n not in frozen}


class Trainer:
    def __init__(
        self, task: Task, schedule: Schedule, hardware: Hardware, seed: int, title: str
    ) -> None:
        self._task, self._schedule, self._hardware = task, schedule, hardware
        self._seed, self._title = seed, title
        groups: dict[float, list[torch.Tensor]] = {}
        for name, weights in task.module.named_parameters():
            if weights.requires_grad:
                own_rate = schedule.head_rate if name.startswith("head.") else None
                groups.setdefault(own_rate or schedule.rate, []).append(weights)
        self._rates, parts = list(groups), [{"params": own} for own in groups.values()]
        self._optimiser = torch.optim.AdamW(parts, weight_decay=schedule.decay)
        self._scaler = torch.GradScaler(hardware.kind, enabled=hardware.precision == "float16")
        self._progress, self._best = Progress(), Weights()

    def run(self, cache: Cache, key: str) -> tuple[Weights, Progress]:
        """The weights of the epoch that was best on validation. Checkpoints go under `key`."""
        self._resume(cache.get_bytes(key))
        progress, saved_at, cost = self._progress, time.monotonic(), 0.0
        with torch.random.fork_rng(), torch.enable_grad():
            for epoch_ended in self._steps():
                # A large model is saved less often, so that saving takes a twentieth of the time.
                if epoch_ended or time.monotonic() - saved_at >= max(CHECKPOINT_SECONDS, 20 * cost):
                    started = time.monotonic()
                    progress.seconds += started - saved_at
                    cache.put_bytes(key, self._checkpoint())
                    saved_at = time.monotonic()
                    cost = (saved_at - started) * bool(CHECKPOINT_SECONDS)
        self._task.module.zero_grad()
        self._task.module.eval()
        return self._best, progress

    def _steps(self) -> Iterator[bool]:
        task, schedule, progress = self._task, self._schedule, self._progress
        while (done := len(progress.curve)) < min(
            schedule.epochs, progress.best_epoch + schedule.patience
        ):
            chance = np.random.RandomState([self._seed, done])
            batches = shuffled_batches(task.seconds, schedule.batch, chance)
            title = f"{self._title}, epoch {done + 1} of up to {schedule.epochs}"
            task.module.train()
            for batch in Bar(batches[progress.step :], desc=title, delay=1):
                torch.manual_seed(int(hash_of([self._seed, done, progress.step])[:8], 16))
                self._set_rates((done + (progress.step + 0.5) / len(batches)) / schedule.epochs)
                self._step(batch)
                progress.step += 1
                yield False
            self._end_epoch()
            yield True

    def _set_rates(self, elapsed: float) -> None:
        share = min(elapsed / _WARM_UP, (1 - elapsed) / (1 - _WARM_UP))
        for group, rate in zip(self._optimiser.param_groups, self._rates, strict=True):
            group["lr"] = rate * (share if self._schedule.anneal else 1)

    def _step(self, batch: list[int]) -> None:
        task, progress = self._task, self._progress
        self._optimiser.zero_grad()
        for part in np.array_split(batch, min(self._schedule.accumulate, len(batch))):
            seconds = [task.seconds[position] for position in part]
            for places in batches_by_length(seconds, self._hardware.batch_seconds):
                positions = part[places].tolist()
                losses, hits = task.losses(positions)
                if not math.isfinite(total := float(losses.detach().sum())):
                    clips = listing((task.ids[position] for position in positions), limit=3)
                    raise self._diverged(f"at step {progress.step + 1}, on {clips}")
                self._scaler.scale(losses.sum() / len(batch)).backward()
                progress.loss, progress.hits = progress.loss + total, progress.hits + hits
        self._scaler.step(self._optimiser)
        self._scaler.update()

    def _end_epoch(self) -> None:
        task, progress = self._task, self._progress
        task.module.eval()
        with torch.no_grad():
            loss, accuracy = task.validate()
        if not math.isfinite(loss):
            raise self._diverged("on the validation clips")
        if all(accuracy > row["validation_accuracy"] for row in progress.curve):
            self._best, progress.best_epoch = weights_of(task.module), len(progress.curve) + 1
        row = {"train_loss": progress.loss, "train_accuracy": progress.hits}
        row = {name: total / len(task.ids) for name, total in row.items()}
        progress.curve.append(row | {"validation_loss": loss, "validation_accuracy": accuracy})
        progress.step, progress.loss, progress.hits = 0, 0.0, 0
        say(f"{self._title}, epoch {len(progress.curve)}: {accuracy:.1%} right on validation")

    def _diverged(self, where: str) -> InputError:
        is_half = self._hardware.precision == "float16"
        return InputError(
            f"The loss of {self._title} is NaN or infinite in epoch "
            f"{len(self._progress.curve) + 1}, {where}. Lower the learning rate from "
            f"+rate={self._schedule.rate:g}{', or set TONEBENCH_PRECISION=float32' * is_half}."
        )

    def _checkpoint(self) -> bytes:
        facts = json.dumps([asdict(self._progress), self._scaler.state_dict()]).encode()
        parts: dict[Any, Weights] = {"now": weights_of(self._task.module), "best": self._best}
        parts |= self._optimiser.state_dict()["state"]
        flat = {
            f"{part}/{n}": w.contiguous() for part, own in parts.items() for n, w in own.items()
        }
        return safetensors.torch.save(flat | {"facts/": torch.tensor([*facts], dtype=torch.uint8)})

    def _resume(self, checkpoint: bytes | None) -> None:
        if checkpoint is None:
            return
        parts: dict[str, Weights] = {}
        for key, tensor in safetensors.torch.load(checkpoint).items():
            part, _, name = key.partition("/")
            parts.setdefault(part, {})[name] = tensor.clone()
        progress, scaler = json.loads(bytes(parts.pop("facts")[""].tolist()))
        self._progress, self._best = Progress(**progress), parts.pop("best", {})
        self._task.module.load_state_dict(parts.pop("now"), strict=False)
        moments = {int(number): state for number, state in parts.items()}
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})
        self._scaler.load_state_dict(scaler)
        epoch, step = len(self._progress.curve) + 1, self._progress.step + 1
        say(f"{self._title} resumes at epoch {epoch}, step {step}")
