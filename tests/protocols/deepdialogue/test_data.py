from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tonebench
from tests.support import run_steps, tone, write_audio
from tonebench.corpora.corpus import samples_of
from tonebench.protocols import deepdialogue


def test_clips_are_cut_to_eight_seconds_and_a_copy_of_the_target_is_not_trained_on(clips, tmp_path):
    write_audio(Path(clips["path"][1]), tone(130, seconds=9))
    subset = deepdialogue.choose(
        clips.assign(split=np.repeat(["train", "valid", "test"], 8)), split="column"
    )
    target = pd.concat([tonebench.load("demo").clips[:24], clips[:1].assign(speaker="x")])
    data = deepdialogue.audit(subset, target[["id", "path", "label", "speaker"]])
    assert list(data.train["id"]) == list(clips["id"][1:8])
    assert len(samples_of(next(data.train.itertuples()))) == 8 * 16_000


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            lambda c: c.assign(label=c["label"].mask(c.index == 23, "bored")),
            "no training clips of 'bored'",
        ),
        (
            lambda c: c.assign(label=c["label"].mask(c.index == 0, "bored")),
            "no test clips of 'bored'",
        ),
        (lambda c: c.assign(label=c["label"] + "ish"), "no shared classes"),
        (lambda c: c.replace({"split": {"valid": "train"}}), "train, valid and test"),
    ],
)
def test_a_corpus_that_cannot_serve_is_refused(clips, change, cause):
    clips = change(clips.assign(split=np.repeat(["train", "valid", "test"], 8)))
    with pytest.raises(tonebench.InputError, match=cause):
        run_steps("deepdialogue", corpus=clips, split="column", target="demo", systems="acoustic")
