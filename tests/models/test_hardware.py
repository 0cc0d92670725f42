import threading
import time

import pytest
import torch

from tonebench import InputError
from tonebench.models import hardware


@pytest.mark.parametrize(
    ("variable", "value"), [("TONEBENCH_DEVICE", "cuda:99"), ("TONEBENCH_PRECISION", "int4")]
)
def test_hardware_that_is_not_there_is_refused(monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(InputError, match=variable):
        hardware.choose_hardware()


@pytest.mark.parametrize(
    ("gpus", "capability", "mps", "expected"),
    [
        (0, None, False, ("cpu", "float32", True)),
        (0, None, True, ("mps", "float32")),
        (1, (6, 1), False, ("cuda:0", "float32")),
        (2, (9, 0), False, ("cuda:0", "float16")),
    ],
)
def test_device_and_precision_follow_the_hardware(monkeypatch, gpus, capability, mps, expected):
    monkeypatch.delenv("TONEBENCH_PRECISION")
    monkeypatch.delenv("TONEBENCH_DEVICE")
    monkeypatch.setattr("torch.cuda.is_available", lambda: gpus > 0)
    monkeypatch.setattr("torch.cuda.device_count", lambda: gpus)
    monkeypatch.setattr("torch.cuda.get_device_capability", lambda _: capability)
    monkeypatch.setattr("torch.cuda.get_arch_list", lambda: ["sm_60", "sm_90"])
    monkeypatch.setattr("torch.backends.mps.is_available", lambda: mps)
    assert hardware.choose_hardware() == hardware.Hardware(*expected)


@pytest.mark.parametrize(
    ("capability", "device"),
    [((6, 1), "cpu"), ((7, 0), "cpu"), ((7, 5), "cuda:0"), ((8, 9), "cuda:0"), ((13, 0), "cuda:0")],
)
def test_a_card_that_torch_was_not_built_for_is_passed_over(
    monkeypatch, capsys, capability, device
):
    # `_check_capability` and `get_arch_list` in torch/cuda/__init__.py.
    monkeypatch.delenv("TONEBENCH_DEVICE")
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    monkeypatch.setattr("torch.cuda.get_device_capability", lambda _: capability)
    monkeypatch.setattr("torch.cuda.get_arch_list", lambda: ["sm_75", "sm_80", "compute_120"])
    monkeypatch.setattr("torch.backends.mps.is_available", lambda: False)
    assert hardware.choose_hardware().device == device
    assert ("built for 7.5, 8.0, 12.0" in capsys.readouterr().err) == (device == "cpu")
    if device == "cpu":
        with pytest.raises(InputError, match="compute capability"):
            hardware.choose_hardware({"TONEBENCH_DEVICE": "cuda"})


@pytest.mark.parametrize(("device", "expected"), [("mps", 1), ("cpu", 2)])
def test_only_one_thread_works_on_mps(monkeypatch, device, expected):
    # PyTorch's report "[MPS] Process crashes ... when two Python threads run tensor ops".
    monkeypatch.setattr("torch.get_num_threads", lambda: 8)
    monkeypatch.setattr("torch.set_num_threads", lambda _: None)
    with hardware.Hardware(device, "float32").thread_pool() as pool:
        threads = set(pool.map(lambda _: time.sleep(0.02) or threading.get_ident(), range(6)))
    assert len(threads) == expected


def test_a_batch_that_runs_out_of_memory_is_retried_in_halves():
    sizes = []

    def run(batch):
        sizes.append(len(batch))
        if sum(batch) > 5:
            raise torch.OutOfMemoryError
        return [-item for item in batch]

    assert hardware.run_with_oom_retry(run, [1, 2, 3, 4]) == [-1, -2, -3, -4]
    assert sizes == [4, 2, 2, 1, 1]
    with pytest.raises(InputError, match="out of memory on a single item"):
        hardware.run_with_oom_retry(run, [1, 6])
