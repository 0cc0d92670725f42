import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from tonebench.corpora.sampling import stratified_sample


@given(st.lists(st.integers(1, 40), min_size=2, max_size=5), st.integers(5, 60))
def test_a_stratified_sample_has_every_class_in_proportion_and_nests(sizes, limit):
    clips = pd.DataFrame({"label": np.repeat(list("abcde")[: len(sizes)], sizes)})
    clips["id"] = clips.index.astype(str)
    sample, size = stratified_sample(clips, limit, 0), min(limit, len(clips))
    counts = sample["label"].value_counts().sort_index().to_numpy()
    assert (len(sample), len(counts)) == (size, len(sizes))
    assert np.abs(counts - size * np.array(sizes) / sum(sizes)).max() <= len(sizes) - 1
    assert set(sample["id"]) <= set(stratified_sample(clips[::-1], limit + 3, 0)["id"])
