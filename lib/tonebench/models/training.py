"""Gradient descent with early stopping, which a killed run resumes at the step where it stopped.

Each step's batch and randomness follow from the seed alone, so no generator's state is stored.
"""

import json
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Protocol

import numpy as np
import safetensors.torch
import torch

from tonebench.cache import Cache, hash_of
from tonebench.errors import InputError
from tonebench.models.batching import batches_by_length, shuffled_batches
from tonebench.models.hardware import Hardware
from tonebench.progress import Bar, say
from tonebench.wording import listing

CHECKPOINT_SECONDS = 60  # the least time between two saves within an epoch; 0 saves every step

_WARM_UP = 0.1  # of all steps

Weights = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Schedule:
    """The hyperparameters of a training run with AdamW, under the names of a system's options."""

    epochs: int  # at most
    patience: int  # training stops this many epochs after the best one
    rate: float  # the learning rate
    decay: float  # the weight decay
    batch: int  # clips in each step
    accumulate: int  # the fewest passes in which a batch's gradient is added up
    anneal: bool  # raise the rate from zero over the first steps, and lower it to zero at the end
    head_rate: float | None  # for the module's `head`, which starts from random weights


def read_schedule(settings: Mapping[str, object]) -> Schedule:
    """Read a schedule from a system's options, such as `+epochs=3`."""
    numbers = {name: value for name, value in settings.items() if isinstance(value, int | float)}
    return Schedule(
        epochs=int(numbers["epochs"]),
        patience=int(numbers["patience"]),
        rate=numbers["rate"],
        decay=numbers["decay"],
        batch=int(numbers["batch"]),
        accumulate=int(numbers["accumulate"]),
        anneal=bool(settings.get("anneal")),
        head_rate=numbers.get("head-rate"),
    )


class Task(Protocol):
    """A network with the clips that it is trained and validated on."""

    module: torch.nn.Module
    ids: Sequence[str]  # of the training clips
    seconds: Sequence[float]  # what each training clip costs in a batch
    metric: str  # what chooses the best epoch: accuracy, or else what stands for it below

    def start_batch(self, passes: list[list[int]]) -> None:
        """Get ready for a call of `losses` with each of these parts of one batch."""

    def losses(self, positions: list[int]) -> tuple[torch.Tensor, float]:
        """Return the loss of each of these training clips, and how many of them are right."""

    def validate(self) -> tuple[float, float]:
        """Return the mean loss and the accuracy on the validation clips."""


@dataclass
class Progress:
    """How far a training run has come. A checkpoint stores it under these field names."""

    curve: list[dict[str, float]] = field(default_factory=list)  # a row for each finished epoch
    best_epoch: int = 0  # counted from 1
    seconds: float = 0.0
    # Within the current epoch:
    step: int = 0
    loss: float = 0.0  # summed over the clips
    hits: float = 0  # clips that were predicted rightly


def copy_trainable_weights(module: torch.nn.Module) -> Weights:
    """Copy all that training changes to the CPU: the module's state without its frozen weights."""
    parameters = module.named_parameters(remove_duplicate=False)
    frozen = {name for name, parameter in parameters if not parameter.requires_grad}
    return {
        name: tensor.detach().to("cpu", copy=True).contiguous()
        for name, tensor in module.state_dict().items()
        if name not in frozen
    }


class Trainer:
    """Trains a task's module in place."""

    def __init__(
        self, task: Task, schedule: Schedule, hardware: Hardware, seed: int, title: str
    ) -> None:
        self._task = task
        self._schedule = schedule
        self._hardware = hardware
        self._seed = seed
        self._title = title
        parameters_by_rate = _group_by_learning_rate(task.module, schedule)
        self._peak_rates = list(parameters_by_rate)
        groups = [{"params": parameters} for parameters in parameters_by_rate.values()]
        self._optimiser = torch.optim.AdamW(groups, weight_decay=schedule.decay)
        self._scaler = torch.GradScaler(hardware.kind, enabled=hardware.precision == "float16")
        self._progress = Progress()
        self._best_weights: Weights = {}

    def run(self, cache: Cache, key: str) -> tuple[Weights, Progress]:
        """Train, and return the weights of the epoch that was best on validation.

        Checkpoints go in the cache under `key`, and training resumes from one that is there.
        """
        self._resume(cache.get_bytes(key))
        saved_at = time.monotonic()
        save_interval: float = CHECKPOINT_SECONDS
        with torch.random.fork_rng(), torch.enable_grad():
            for epoch_ended in self._steps():
                now = time.monotonic()
                if epoch_ended or now - saved_at >= save_interval:
                    self._progress.seconds += now - saved_at
                    cache.put_bytes(key, self._checkpoint())
                    saved_at = time.monotonic()
                    # A large model is saved less often, so that it takes a twentieth of the time.
                    if CHECKPOINT_SECONDS:
                        save_interval = max(CHECKPOINT_SECONDS, 20 * (saved_at - now))
        self._task.module.zero_grad()
        self._task.module.eval()
        return self._best_weights, self._progress

    def _steps(self) -> Iterator[bool]:
        """Train to the end. Yield False after each step, and True after each epoch."""
        schedule = self._schedule
        progress = self._progress
        for epoch in range(len(progress.curve), schedule.epochs):
            if epoch >= progress.best_epoch + schedule.patience:
                return
            rng = np.random.RandomState([self._seed, epoch])
            batches = shuffled_batches(self._task.seconds, schedule.batch, rng)
            title = f"{self._title}, epoch {epoch + 1} of up to {schedule.epochs}"
            self._task.module.train()
            for batch in Bar(batches[progress.step :], desc=title, delay=1):
                step_hash = hash_of([self._seed, epoch, progress.step])
                torch.manual_seed(int(step_hash[:8], 16))
                epochs_elapsed = epoch + (progress.step + 0.5) / len(batches)
                self._set_learning_rates(epochs_elapsed / schedule.epochs)
                self._step(batch)
                progress.step += 1
                yield False
            self._end_epoch()
            yield True

    def _set_learning_rates(self, elapsed: float) -> None:
        """Set each group's rate for the point of training that `elapsed` gives, from 0 to 1."""
        factor = 1.0
        if self._schedule.anneal:
            factor = min(elapsed / _WARM_UP, (1 - elapsed) / (1 - _WARM_UP))
        for group, rate in zip(self._optimiser.param_groups, self._peak_rates, strict=True):
            group["lr"] = rate * factor

    def _step(self, batch: list[int]) -> None:
        """Update the weights once, with the gradient of a batch's mean loss."""
        self._optimiser.zero_grad()
        passes = list(self._passes(batch))
        self._task.start_batch(passes)
        for positions in passes:
            losses, correct = self._task.losses(positions)
            total_loss = float(losses.detach().sum())
            if not math.isfinite(total_loss):
                clips = listing((self._task.ids[position] for position in positions), limit=3)
                raise self._divergence_error(f"at step {self._progress.step + 1}, on {clips}")
            self._scaler.scale(losses.sum() / len(batch)).backward()
            self._progress.loss += total_loss
            self._progress.hits += correct
        self._scaler.step(self._optimiser)
        self._scaler.update()

    def _passes(self, batch: list[int]) -> Iterator[list[int]]:
        """Split a batch into as many passes as the schedule asks for and the hardware needs."""
        for part in np.array_split(batch, min(self._schedule.accumulate, len(batch))):
            seconds = [self._task.seconds[position] for position in part]
            for offsets in batches_by_length(seconds, self._hardware.batch_seconds):
                yield part[offsets].tolist()

    def _end_epoch(self) -> None:
        """Validate, keep the weights if they are the best so far, and add a row to the curve."""
        task = self._task
        progress = self._progress
        task.module.eval()
        with torch.no_grad():
            loss, accuracy = task.validate()
        if not math.isfinite(loss):
            raise self._divergence_error("on the validation clips")
        if all(accuracy > row[f"validation_{task.metric}"] for row in progress.curve):
            self._best_weights = copy_trainable_weights(task.module)
            progress.best_epoch = len(progress.curve) + 1
        progress.curve.append(
            {
                "train_loss": progress.loss / len(task.ids),
                f"train_{task.metric}": progress.hits / len(task.ids),
                "validation_loss": loss,
                f"validation_{task.metric}": accuracy,
            }
        )
        progress.step = 0
        progress.loss = 0.0
        progress.hits = 0
        score = f"{accuracy:.1%} right" if task.metric == "accuracy" else f"CCC {accuracy:.3f}"
        say(f"{self._title}, epoch {len(progress.curve)}: {score} on validation")

    def _divergence_error(self, where: str) -> InputError:
        epoch = len(self._progress.curve) + 1
        advice = f"Lower the learning rate from +rate={self._schedule.rate:g}"
        if self._hardware.precision == "float16":
            advice += ", or set TONEBENCH_PRECISION=float32"
        return InputError(
            f"The loss of {self._title} is NaN or infinite in epoch {epoch}, {where}. {advice}."
        )

    def _checkpoint(self) -> bytes:
        """Serialise the run as safetensors, whose keys are `SECTION/NAME`.

        The sections are `now` and `best` for weights, a parameter's number for its state in the
        optimiser, and `facts` for the progress and the gradient scaler as JSON.
        """
        metadata = json.dumps([asdict(self._progress), self._scaler.state_dict()]).encode()
        sections = {
            "now": copy_trainable_weights(self._task.module),
            "best": self._best_weights,
            **self._optimiser.state_dict()["state"],
            "facts": {"": torch.tensor(list(metadata), dtype=torch.uint8)},
        }
        tensors = {}
        for section, state in sections.items():
            for name, tensor in state.items():
                tensors[f"{section}/{name}"] = tensor.contiguous()
        return safetensors.torch.save(tensors)

    def _resume(self, checkpoint: bytes | None) -> None:
        """Restore what `_checkpoint` saved, if there is a checkpoint."""
        if checkpoint is None:
            return
        sections: dict[str, Weights] = {}
        for key, tensor in safetensors.torch.load(checkpoint).items():
            section, _, name = key.partition("/")
            sections.setdefault(section, {})[name] = tensor.clone()
        metadata = bytes(sections.pop("facts")[""].tolist())
        progress, scaler_state = json.loads(metadata)
        self._progress = Progress(**progress)
        self._best_weights = sections.pop("best", {})
        self._task.module.load_state_dict(sections.pop("now"), strict=False)
        optimiser_state = {int(number): state for number, state in sections.items()}
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": optimiser_state})
        self._scaler.load_state_dict(scaler_state)
        epoch = len(self._progress.curve) + 1
        say(f"{self._title} resumes at epoch {epoch}, step {self._progress.step + 1}")


def _group_by_learning_rate(
    module: torch.nn.Module, schedule: Schedule
) -> dict[float, list[torch.Tensor]]:
    groups: dict[float, list[torch.Tensor]] = {}
    for name, parameter in module.named_parameters():
        if not parameter.requires_grad:
            continue
        rate = schedule.rate
        if schedule.head_rate and name.startswith("head."):
            rate = schedule.head_rate
        groups.setdefault(rate, []).append(parameter)
    return groups
