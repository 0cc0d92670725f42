"""Choosing the device and the precision that suit this machine, and running batches on them.

torch takes seconds to import, so each function imports it when it needs it.
"""

from __future__ import annotations

import os
import platform
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from tonebench.errors import InputError
from tonebench.models.cluster import current_client
from tonebench.progress import say

if TYPE_CHECKING:
    import torch

PRECISIONS = ("float32", "float16", "int8")

_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg", "/dev/nvmap")  # on Linux
_VARIABLES = ("TONEBENCH_DEVICE", "TONEBENCH_PRECISION")

_Item = TypeVar("_Item")
_Output = TypeVar("_Output")


@dataclass(frozen=True)
class Hardware:
    """The device that a model runs on, and the precision that it runs in."""

    device: str
    precision: str  # of PyTorch: float32 or float16
    int8: bool = False  # whether the encoders that can run in int8 do so
    has_bfloat16: bool = field(default=False, compare=False)

    @property
    def kind(self) -> str:
        """The device without its number: cpu, mps or cuda."""
        return self.device.partition(":")[0]

    @property
    def batch_seconds(self) -> int:
        """Audio per batch: little enough for a CPU's cache, or enough to keep a GPU busy."""
        return {"cpu": 30, "mps": 120, "cuda": 240}[self.kind]

    @property
    def language_model_dtype(self) -> torch.dtype:
        """The dtype for language models, which are trained in bfloat16 and can overflow float16."""
        import torch

        if self.precision == "float16" and self.has_bfloat16:
            return torch.bfloat16
        return getattr(torch, self.precision)

    @contextmanager
    def thread_pool(self, one_per_core: bool = False) -> Iterator[Executor]:
        """Open a pool of threads that share PyTorch's cores.

        It runs two batches at a time, or one on each core, so that decoding leaves nothing idle.
        """
        import torch

        n_threads = torch.get_num_threads()
        if self.kind == "mps":  # two threads on it abort the process
            n_workers = 1
        elif one_per_core:
            n_workers = n_threads
        elif n_threads % 2 == 0 or self.kind == "cuda":
            n_workers = 2
        else:
            n_workers = 1

        def set_up_thread() -> None:
            torch.set_num_threads(max(1, n_threads // n_workers))
            if self.kind == "cuda":  # so one batch is copied in while the other is computed
                torch.cuda.set_stream(torch.cuda.Stream(self.device))

        if self.kind == "cuda":
            torch.cuda.synchronize(self.device)  # the weights were written on another stream
        try:
            with ThreadPoolExecutor(n_workers, initializer=set_up_thread) as pool:
                yield pool
        finally:
            torch.set_num_threads(n_threads)

    def to_device(self, values: np.ndarray) -> torch.Tensor:
        """Copy an array to the device, in float32."""
        import torch

        tensor = torch.tensor(values, dtype=torch.float32)
        if self.kind == "cuda":  # a copy from pinned memory does not hold up the thread
            return tensor.pin_memory().to(self.device, non_blocking=True)
        return tensor.to(self.device)

    def autocast(self, dtype: torch.dtype | None = None) -> AbstractContextManager[object]:
        """Return PyTorch's mixed-precision context, or in float32 a context that does nothing."""
        import torch

        if self.precision == "float32":
            return nullcontext()
        return torch.autocast(self.kind, dtype=dtype or torch.float16)


def run_with_oom_retry(
    run: Callable[[list[_Item]], list[_Output]], batch: list[_Item]
) -> list[_Output]:
    """Run a batch. If the device runs out of memory, run each half of it in the same way."""
    import torch

    with suppress(torch.OutOfMemoryError):  # leaving the block frees what the attempt held
        return run(batch)
    if len(batch) == 1:
        raise InputError(
            "The device ran out of memory on a single item. Free some, or use a smaller model. "
            "What was finished is in the cache."
        )
    torch.cuda.empty_cache()
    middle = len(batch) // 2
    return run_with_oom_retry(run, batch[:middle]) + run_with_oom_retry(run, batch[middle:])


def choose_worker_hardware() -> Hardware:
    """Choose for Dask's workers, which must all be alike, or for this machine if none are in use.

    It waits for a worker, as when a batch system has yet to start the first.
    """
    client = current_client()
    if client is None:
        return choose_hardware()
    overrides = {name: os.environ[name] for name in _VARIABLES if os.environ.get(name)}
    return client.submit(choose_hardware, overrides, pure=False).result()


def choose_hardware(overrides: Mapping[str, str] | None = None) -> Hardware:
    """Choose the best on this machine, unless TONEBENCH_DEVICE or TONEBENCH_PRECISION is set.

    `overrides` take the place of those environment variables.
    """
    environment = {**os.environ, **(overrides or {})}
    devices = _available_devices()
    device = environment.get("TONEBENCH_DEVICE") or _best_device(devices)
    numbered_device = "cuda:0" if device == "cuda" else device
    if numbered_device not in devices:
        raise InputError(f"TONEBENCH_DEVICE is {device!r}; this machine has {', '.join(devices)}.")
    if cause := _why_unusable(numbered_device):
        raise InputError(f"TONEBENCH_DEVICE is {device!r}. {cause}")

    precision = environment.get("TONEBENCH_PRECISION") or _default_precision(device)
    if precision not in PRECISIONS:
        raise InputError(
            f"TONEBENCH_PRECISION is {precision!r}, not one of {', '.join(PRECISIONS)}."
        )
    if precision == "int8":
        if device != "cpu":
            raise InputError(
                f"TONEBENCH_PRECISION is int8, which runs on a CPU and not on {device}."
            )
        return Hardware(device, "float32", int8=True)
    has_bfloat16 = device.startswith("cuda") and _capability(device) >= (8, 0)
    return Hardware(device, precision, has_bfloat16=has_bfloat16)


def _available_devices() -> list[str]:
    """List this machine's devices, best first."""
    is_linux = platform.system() == "Linux"
    if "torch" not in sys.modules and is_linux and not any(Path(p).exists() for p in _GPU_DRIVERS):
        return ["cpu"]
    import torch

    devices = []
    if torch.cuda.is_available():
        devices += [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    if torch.backends.mps.is_available():
        devices.append("mps")
    return [*devices, "cpu"]


def _best_device(devices: list[str]) -> str:
    """Return the first device that PyTorch can use, and say why any before it is passed over."""
    usable = next(device for device in devices if not _why_unusable(device))
    for device in devices[: devices.index(usable)]:
        _say_once(f"Using {usable}. {_why_unusable(device)}")
    return usable


@cache
def _say_once(message: str) -> None:
    say(message)


def _why_unusable(device: str) -> str:
    """Explain why this build of PyTorch cannot run on an NVIDIA card, or return "" if it can.

    Code for `sm_XY` runs on later cards of generation X, and `compute_XY` on all later ones.
    """
    if not device.startswith("cuda"):
        return ""
    import torch

    built_for = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    major, minor = _capability(device)
    fits = [
        (int(x), int(y)) <= (major, minor) and (kind == "compute" or int(x) == major)
        for kind, x, y in built_for
    ]
    if any(fits) or not built_for:  # AMD's cards have other names
        return ""
    versions = ", ".join(dict.fromkeys(f"{x}.{y}" for _, x, y in built_for))
    return (
        f"The GPU {device} has compute capability {major}.{minor}, and this PyTorch was built for "
        f"{versions}. To use it, install a build of PyTorch for that card."
    )


def _default_precision(device: str) -> str:
    if not device.startswith("cuda"):
        return "int8" if device == "cpu" else "float32"  # docs/speed.md says why not bfloat16
    has_tensor_cores = _capability(device) >= (7, 0)
    return "float16" if has_tensor_cores else "float32"


def _capability(device: str) -> tuple[int, int]:
    import torch

    return torch.cuda.get_device_capability(device)
