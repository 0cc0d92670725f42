import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import tonebench
from tests.support import tone, write_audio
from tonebench import InputError
from tonebench.corpora.audit import audit_corpus
from tonebench.models import hardware
from tonebench.models.batching import batches_by_length, windows
from tonebench.models.features import Features

pytestmark = pytest.mark.usefixtures("fresh_cache")


class FirstSamples:
    batch_seconds = 1.25

    def __init__(self, version=1, stop_after=math.inf):
        self.recipe, self.stop_after, self.seen = {"version": version}, stop_after, 0

    def start(self):
        return ThreadPoolExecutor(1)

    def __call__(self, clips):
        if self.seen >= self.stop_after:
            raise KeyboardInterrupt
        self.seen += len(clips)
        return [clip[:8] for clip in clips]


def audited(clips):
    return audit_corpus(tonebench.load(clips)).clips


def extract(clips, **options):
    features = Features(FirstSamples(**options), "test")
    features.hold(audited(clips))
    return features


def computed(clips, **options):
    return extract(clips, **options).provenance()["encoded"]


def test_only_new_audio_or_a_new_recipe_is_computed(clips, tmp_path):
    assert [computed(clips), computed(clips), computed(clips, version=2)] == [24, 0, 24]
    clips.loc[0, "path"] = str(Path(clips["path"][0]).rename(tmp_path / "moved.wav"))
    write_audio(Path(clips["path"][1]), tone(999))
    edited = extract(clips)
    assert edited.provenance()["encoded"] == 1
    np.testing.assert_allclose(edited.matrix(audited(clips))[1], tone(999)[:8], atol=1e-4)


def test_an_interrupted_run_resumes(clips):
    with pytest.raises(KeyboardInterrupt):
        extract(clips, stop_after=8)
    assert computed(clips) == 16


def test_runs_can_share_the_cache_at_once(clips):
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(extract, [clips] * 3))
    again, table = extract(clips), audited(clips)
    assert again.provenance()["encoded"] == 0
    for result in results:
        np.testing.assert_array_equal(result.matrix(table), again.matrix(table))


def test_a_damaged_entry_is_computed_again(clips, fresh_cache):
    extract(clips)
    cut, altered, *_ = (p for p in fresh_cache.glob("*/features/*/*/*"))
    cut.write_bytes(cut.read_bytes()[:-3])
    altered.write_bytes(altered.read_bytes()[:-4] + b"abcd")
    assert computed(clips) == 2


def test_a_file_edited_after_the_audit_is_not_cached_under_its_old_hash(clips):
    table = audited(clips)
    write_audio(Path(table["path"][0]), tone(999))
    with pytest.raises(InputError, match="changed since it was audited"):
        Features(FirstSamples(), "test").hold(table)


def test_a_cache_that_cannot_be_written_names_its_setting(clips, fresh_cache):
    fresh_cache.write_text("a file in the way")
    with pytest.raises(InputError, match="TONEBENCH_CACHE"):
        extract(clips)


@given(st.lists(st.integers(1, 50), max_size=30), st.integers(1, 120))
def test_batches_hold_every_clip_once_within_the_budget(lengths, budget):
    batches = list(batches_by_length(lengths, budget))
    assert sorted(position for batch in batches for position in batch) == list(range(len(lengths)))
    for batch in batches:
        assert len(batch) == 1 or len(batch) * max(lengths[i] for i in batch) <= budget


@given(st.integers(4, 200))
def test_windows_cover_a_clip_exactly(length):
    parts = windows(np.arange(length), shortest=4, longest=10)
    assert np.concatenate(parts).tolist() == list(range(length))
    assert all(4 <= len(part) <= 10 for part in parts)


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

    assert hardware.in_halves(run, [1, 2, 3, 4]) == [-1, -2, -3, -4]
    assert sizes == [4, 2, 2, 1, 1]
    with pytest.raises(InputError, match="out of memory on a single item"):
        hardware.in_halves(run, [1, 6])
