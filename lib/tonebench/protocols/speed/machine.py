"""What this machine is, and how fast it multiplies matrices, which no encoder can beat."""

import platform
import re
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from tonebench.models.encoder import Encoder
from tonebench.models.graph import Graph
from tonebench.models.hardware import Hardware, choose_hardware

_ROWS, _WIDTH, _REPEATS = 1024, 1536, 4
_MIN_TRIES, _MIN_SECONDS = 3, 1.0  # a brief trial may fall wholly in a slow spell
_EXTENSIONS = ("avx2", "avx512f", "avx512_vnni", "avx_vnni", "avx512_bf16", "amx_tile", "asimddp")


def describe() -> dict[str, Any]:
    hardware, name, words = choose_hardware(), platform.processor() or platform.machine(), []
    with suppress(OSError):
        words = (listed := Path("/proc/cpuinfo").read_text()).split()
        name = next(iter(re.findall(r"model name\s*: (.*)", listed)), name)
    if hardware.kind == "cuda":
        name = f"{torch.cuda.get_device_name(hardware.device)}, with {name}"
    facts = {"processor": name, "extensions": [own for own in _EXTENSIONS if own in words]}
    return facts | {"threads": torch.get_num_threads(), "operations_a_second": _rates(hardware)}


def _best_rate(hardware: Hardware, multiply: Callable[[], Any]) -> float:
    def repeated(_: int) -> None:
        for _ in range(_REPEATS):
            product = multiply()
        float(product[0][0][0])  # which waits for a GPU

    tasks, seconds = range(torch.get_num_threads()), list[float]()
    with hardware.workers(one_a_core=True) as threads:
        while len(seconds) < _MIN_TRIES or sum(seconds) < _MIN_SECONDS:
            start = time.perf_counter()
            list(threads.map(repeated, tasks))
            seconds.append(time.perf_counter() - start)
    return 2 * _ROWS * _WIDTH**2 * _REPEATS * len(tasks) / min(seconds)


def _product(session: Any, rows: np.ndarray) -> Any:
    return session.run(None, {Graph.INPUT: rows})[0]


def _rates(hardware: Hardware) -> dict[str, float]:
    """By precision, on every thread at once, in the faster runtime: they can differ twofold."""
    rows, layer, rates = torch.rand(1, _ROWS, _WIDTH), torch.nn.Linear(_WIDTH, _WIDTH), {}
    for precision in dict.fromkeys(["float32", hardware.precision]):
        sides = (
            s.to(hardware.device, getattr(torch, precision)) for s in (rows, layer.weight.data)
        )
        rates[precision] = _best_rate(hardware, partial(torch.matmul, *sides))
    if hardware.int8:
        exact, rounded = Graph(), Graph()
        sessions = {
            "float32": exact.session([exact.node("MatMul", Graph.INPUT, layer.weight)]),
            "int8": rounded.session([rounded.linear(Graph.INPUT, layer)]),
        }
        for precision, session in sessions.items():
            rate = _best_rate(hardware, partial(_product, session, rows.numpy()))
            rates[precision] = max(rate, rates.get(precision, 0))
    return rates


def least_seconds(model: str, samples: list[int], precision: str, rates: dict[str, float]) -> float:
    """For clips of these lengths, if their linear layers and convolutions ran at those rates."""
    exact, usual = Encoder(model), round(float(np.mean(samples)))
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        exact.network().last_layer(
            [np.ones(min(usual, exact.network().window_samples), np.float32)]
        )
    counts = counter.get_flop_counts()["Global"]
    convolved = sum(n for kind, n in counts.items() if "convolution" in str(kind))
    for_one = convolved / rates[precision.replace("int8", "float32")]
    for_one += (sum(counts.values()) - convolved) / rates[precision]
    return for_one * sum(samples) / min(usual, exact.network().window_samples)
