import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from tonebench.corpora.folds import assign_folds


@given(st.integers(0, 1000))
def test_folds_are_stratified(seed):
    speakers = np.repeat(np.arange(15), 4)
    labels = np.where(speakers % 3 == 0, "rare", "common")
    counts = pd.crosstab(assign_folds(speakers, labels, 5, seed), labels)
    assert counts.to_numpy().tolist() == [[8, 4]] * 5
