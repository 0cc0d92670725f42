"""What this machine is, and how fast it multiplies matrices, which no encoder can beat."""

import platform
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from tonebench.models.encoder import Encoder
from tonebench.models.graph import Graph
from tonebench.models.hardware import Hardware, choose_hardware

_ROWS = 1024
_WIDTH = 1536
_REPEATS = 4
_MIN_TRIALS = 3
_MIN_SECONDS = 1.0  # a brief trial may fall wholly in a slow spell
_EXTENSIONS = ("avx2", "avx512f", "avx512_vnni", "avx_vnni", "avx512_bf16", "amx_tile", "asimddp")


def describe() -> dict[str, object]:
    """Return the machine's provenance."""
    hardware = choose_hardware()
    cpu_info = ""
    with suppress(OSError):
        cpu_info = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", cpu_info)
    name = model[1] if model else platform.processor() or platform.machine()
    if hardware.kind == "cuda":
        name = f"{torch.cuda.get_device_name(hardware.device)}, with {name}"
    return {
        "processor": name,
        "extensions": [flag for flag in _EXTENSIONS if flag in cpu_info.split()],
        "threads": torch.get_num_threads(),
        "operations_a_second": _measure_rates(hardware),
    }


def _measure_rates(hardware: Hardware) -> dict[str, float]:
    """Measure each precision in the faster of torch and ONNX Runtime, which can differ twofold."""
    rows = torch.rand(1, _ROWS, _WIDTH)
    layer = torch.nn.Linear(_WIDTH, _WIDTH)
    rates = {}
    for precision in dict.fromkeys(["float32", hardware.precision]):
        left = rows.to(hardware.device, getattr(torch, precision))
        right = layer.weight.data.to(left)
        rates[precision] = _best_rate(hardware, partial(torch.matmul, left, right))
    if hardware.int8:
        exact = Graph()
        quantised = Graph()
        sessions = {
            "float32": exact.session([exact.node("MatMul", Graph.INPUT, layer.weight)]),
            "int8": quantised.session([quantised.linear(Graph.INPUT, layer)]),
        }
        for precision, session in sessions.items():
            rate = _best_rate(hardware, partial(session.run, None, {Graph.INPUT: rows.numpy()}))
            rates[precision] = max(rate, rates.get(precision, 0))
    return rates


def _best_rate(hardware: Hardware, multiply: Callable[[], object]) -> float:
    """Return the operations a second of the fastest trial, with every thread multiplying."""

    def repeat(_: int) -> None:
        for _ in range(_REPEATS):
            product = multiply()
        if isinstance(product, torch.Tensor):
            float(product[0][0][0])  # waits for a GPU

    tasks = range(torch.get_num_threads())
    seconds: list[float] = []
    with hardware.thread_pool(one_per_core=True) as threads:
        while len(seconds) < _MIN_TRIALS or sum(seconds) < _MIN_SECONDS:
            start = time.perf_counter()
            list(threads.map(repeat, tasks))
            seconds.append(time.perf_counter() - start)
    return 2 * _ROWS * _WIDTH**2 * _REPEATS * len(tasks) / min(seconds)


def min_seconds(
    model: str, lengths: list[int], precision: str, rates: Mapping[str, float]
) -> float:
    """Return how long clips of so many samples take, if only matrix products took any time.

    Those are the encoder's linear layers and its convolutions, which never run in int8.
    """
    encoder = Encoder(model)
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        length = min(round(float(np.mean(lengths))), encoder.network().window_samples)
        encoder.network().last_layer([np.ones(length, np.float32)])
    operations = counter.get_flop_counts()["Global"]
    convolutions = sum(n for kind, n in operations.items() if "convolution" in str(kind))
    seconds = convolutions / rates["float32" if precision == "int8" else precision]
    seconds += (sum(operations.values()) - convolutions) / rates[precision]
    return seconds * sum(lengths) / length
