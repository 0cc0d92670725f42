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
    monkeypatch.setattr("torch.backends.mps.is_available", lambda: mps)
    assert hardware.choose_hardware() == hardware.Hardware(*expected)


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
