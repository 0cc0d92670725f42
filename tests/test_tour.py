import dataclasses

import numpy as np
import pytest

import tonebench
from tests.support import values
from tonebench import InputError, tour
from tonebench.corpora.catalogue import catalogue


def test_a_function_is_scored_by_its_labels_or_probabilities_and_its_mistakes_are_found(clips):
    checked = tour.audit(tonebench.load(clips))
    for answer in ("Sadness", {"sad": 0.7, "angry": 0.3}):
        result = tonebench.score(tour.answers(lambda _, said=answer: said, checked), clips)
        assert values(result)["accuracy"] == 0.5
    assert "s0_0_0: angry, taken for sad" in tour.listen(checked, tour.mistakes(result)).html
    with pytest.raises(InputError, match="a label or a mapping"):
        tour.answers(np.mean, checked)


def test_audio_that_may_not_be_shared_plays_only_on_request(clips):
    checked = tour.audit(dataclasses.replace(tonebench.load(clips), entry=catalogue()["iemocap"]))
    pages = [tour.listen(checked, clips[:1], audio=audio).html for audio in (None, True)]
    assert ["<audio" in page for page in pages] == [False, True]
