"""The device and the precision that suit this machine."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import torch

from tonebench.errors import InputError
from tonebench.models import cluster

PRECISIONS = ("float32", "float16", "int8")

_SETTINGS = ("TONEBENCH_DEVICE", "TONEBENCH_PRECISION")
_Item = TypeVar("_Item")
_Done = TypeVar("_Done")


@dataclass(frozen=True)
class Hardware:
    device: str
    precision: str  # of PyTorch
    int8: bool = False  # for the encoders that can run so
    has_bfloat: bool = field(default=False, compare=False)

    @property
    def kind(self) -> str:
        return self.device.partition(":")[0]

    @property
    def batch_seconds(self) -> int:
        """Audio per batch: little enough for a CPU's cache, or enough to keep a GPU busy."""
        return {"cpu": 30, "mps": 120, "cuda": 240}[self.kind]

    @contextmanager
    def workers(self, one_a_core: bool = False) -> Iterator[Executor]:
        """Two batches at a time, or one on each core, so that decoding leaves nothing idle."""
        threads = torch.get_num_threads()
        workers = threads if one_a_core else 2 if threads % 2 == 0 or self.kind == "cuda" else 1

        def begin() -> None:
            torch.set_num_threads(max(1, threads // workers))
            if self.kind == "cuda":  # so one batch is copied in while the other is computed
                torch.cuda.set_stream(torch.cuda.Stream(self.device))

        if self.kind == "cuda":
            torch.cuda.synchronize(self.device)  # the weights were written on another stream
        try:
            with ThreadPoolExecutor(workers, initializer=begin) as pool:
                yield pool
        finally:
            torch.set_num_threads(threads)

    def placed(self, values: np.ndarray) -> torch.Tensor:
        """On the device. A copy from pinned memory does not hold up the thread."""
        tensor = torch.tensor(values, dtype=torch.float32)
        if self.kind == "cuda":
            return tensor.pin_memory().to(self.device, non_blocking=True)
        return tensor.to(self.device)

    @property
    def language_dtype(self) -> torch.dtype:
        """Language models are trained in bfloat16, and can overflow float16."""
        is_half = self.has_bfloat and self.precision == "float16"
        return torch.bfloat16 if is_half else getattr(torch, self.precision)

    def autocast(self, dtype: torch.dtype = torch.float16) -> AbstractContextManager[object]:
        if self.precision == "float32":
            return nullcontext()
        return torch.autocast(self.kind, dtype=dtype)


def in_halves(run: Callable[[list[_Item]], list[_Done]], batch: list[_Item]) -> list[_Done]:
    """The whole batch, or if memory runs out, each half in the same way."""
    with suppress(torch.OutOfMemoryError):  # leaving the block frees what the attempt held
        return run(batch)
    if len(batch) == 1:
        raise InputError(
            "The device ran out of memory on a single item. Free some, or use a smaller model. "
            "What was finished is in the cache."
        )
    torch.cuda.empty_cache()
    return in_halves(run, batch[: len(batch) // 2]) + in_halves(run, batch[len(batch) // 2 :])


def workers_hardware() -> Hardware:
    """For work that goes to Dask's workers if there are any. They must all be alike."""
    settings = {name: os.environ[name] for name in _SETTINGS if os.environ.get(name)}
    return (
        cluster.on_a_worker(choose_hardware, settings)
        if cluster.is_connected()
        else choose_hardware()
    )


def choose_hardware(settings: Mapping[str, str] | None = None) -> Hardware:
    """The best that is present, unless TONEBENCH_DEVICE or TONEBENCH_PRECISION says otherwise."""
    present = [f"cuda:{n}" for n in range(torch.cuda.device_count())] * torch.cuda.is_available()
    present += ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    device, precision = map({**os.environ, **(settings or {})}.get, _SETTINGS)
    device = device or present[0]
    if re.sub("^cuda$", "cuda:0", device) not in present:
        raise InputError(f"TONEBENCH_DEVICE is {device!r}; this machine has {', '.join(present)}.")
    precision = precision or _native_precision(device)
    if precision not in PRECISIONS:
        raise InputError(
            f"TONEBENCH_PRECISION is {precision!r}, not one of {', '.join(PRECISIONS)}."
        )
    if precision == "int8" and device != "cpu":
        raise InputError(f"TONEBENCH_PRECISION is int8, which runs on a CPU and not on {device}.")
    has_bfloat = device.startswith("cuda") and torch.cuda.get_device_capability(device) >= (8, 0)
    return Hardware(device, precision.replace("int8", "float32"), precision == "int8", has_bfloat)


def _native_precision(device: str) -> str:
    if not device.startswith("cuda"):
        return "int8" if device == "cpu" else "float32"  # docs/speed.md says why not bfloat16
    has_tensor_cores = torch.cuda.get_device_capability(device) >= (7, 0)
    return "float16" if has_tensor_cores else "float32"
