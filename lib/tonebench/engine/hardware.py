"""The device and the precision that suit this machine."""

import os
import re
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

import torch

from tonebench.errors import InputError

PRECISIONS = ("float32", "float16")


@dataclass(frozen=True)
class Hardware:
    device: str
    precision: str

    @property
    def kind(self) -> str:
        return self.device.partition(":")[0]

    @property
    def batch_seconds(self) -> int:
        """Audio per batch: little enough for a CPU's cache, or enough to keep a GPU busy."""
        return {"cpu": 30, "mps": 120, "cuda": 240}[self.kind]

    @contextmanager
    def workers(self) -> Iterator[Executor]:
        """Two batches at a time, each on half the cores, so one's decoding leaves no core idle."""
        threads = torch.get_num_threads()
        workers = 2 if threads % 2 == 0 else 1
        try:
            with ThreadPoolExecutor(
                workers, initializer=torch.set_num_threads, initargs=(threads // workers,)
            ) as pool:
                yield pool
        finally:
            torch.set_num_threads(threads)

    @property
    def language_dtype(self) -> torch.dtype:
        """Language models are trained in bfloat16, and can overflow float16."""
        has_bfloat = self.kind == "cuda" and torch.cuda.get_device_capability(self.device) >= (8, 0)
        return (
            torch.bfloat16
            if has_bfloat and self.precision == "float16"
            else getattr(torch, self.precision)
        )

    def autocast(self, dtype: torch.dtype = torch.float16) -> AbstractContextManager[object]:
        if self.precision == "float32":
            return nullcontext()
        return torch.autocast(self.kind, dtype=dtype)


def choose_hardware() -> Hardware:
    """The best that is present, unless TONEBENCH_DEVICE or TONEBENCH_PRECISION says otherwise."""
    present = [f"cuda:{n}" for n in range(torch.cuda.device_count())] * torch.cuda.is_available()
    present += ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    device = os.environ.get("TONEBENCH_DEVICE") or present[0]
    if re.sub("^cuda$", "cuda:0", device) not in present:
        raise InputError(f"TONEBENCH_DEVICE is {device!r}; this machine has {', '.join(present)}.")
    precision = os.environ.get("TONEBENCH_PRECISION") or _native_precision(device)
    if precision not in PRECISIONS:
        raise InputError(
            f"TONEBENCH_PRECISION is {precision!r}, not one of {', '.join(PRECISIONS)}."
        )
    return Hardware(device, precision)


def _native_precision(device: str) -> str:
    if not device.startswith("cuda"):
        return "float32"  # even with bfloat16 instructions: docs/performance.md says why
    has_tensor_cores = torch.cuda.get_device_capability(device) >= (7, 0)
    return "float16" if has_tensor_cores else "float32"
