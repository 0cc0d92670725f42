import pytest

from tests.support import WHISPER
from tonebench.protocols.speed import machine


def test_the_limit_counts_whisper_s_multiplications():
    linear, convolved = 4 * 12 * 384**2, 2 * 3 * 80 * 384 + 3 * 384**2  # for each frame
    found = machine.min_seconds(WHISPER, [16_000] * 3, "int8", {"int8": 4e9, "float32": 1e9})
    assert found == pytest.approx(150 * 2 * (linear / 4e9 + convolved / 1e9), rel=0.05)


@pytest.mark.parametrize("measured", [[170.0, 400.0, 1100.0], [400.0, 170.0, 1100.0]])
def test_the_limit_uses_the_faster_runtime(measured, monkeypatch):
    monkeypatch.setenv("TONEBENCH_DEVICE", "cpu")
    monkeypatch.setenv("TONEBENCH_PRECISION", "int8")
    rates = iter(measured)
    monkeypatch.setattr(machine, "_best_rate", lambda *_: next(rates))
    assert machine.describe()["operations_a_second"] == {"float32": 400.0, "int8": 1100.0}
