import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tonebench.models.batching import batches_by_length, split_into_windows


@given(st.lists(st.integers(1, 50), max_size=30), st.integers(1, 120))
def test_batches_hold_every_clip_once_within_the_budget(lengths, budget):
    batches = list(batches_by_length(lengths, budget))
    assert sorted(position for batch in batches for position in batch) == list(range(len(lengths)))
    for batch in batches:
        assert len(batch) == 1 or len(batch) * max(lengths[i] for i in batch) <= budget


@given(st.integers(4, 200))
def test_windows_cover_a_clip_exactly(length):
    parts = split_into_windows(np.arange(length), min_length=4, max_length=10)
    assert np.concatenate(parts).tolist() == list(range(length))
    assert all(4 <= len(part) <= 10 for part in parts)
