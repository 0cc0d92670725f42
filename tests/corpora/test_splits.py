import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import tonebench
from tests.support import findings
from tonebench import InputError
from tonebench.corpora.audit import audit_corpus
from tonebench.corpora.corpus import Corpus
from tonebench.corpora.splits import make_split, parse_split

# speaker, label, recording
CLIPS = st.lists(
    st.tuples(st.sampled_from("stuvwxyz"), st.sampled_from("abc"), st.integers(0, 150)),
    min_size=6,
    max_size=40,
)


def run_audit(clips, split, **options):
    return audit_corpus(tonebench.load(clips), split, **options)


@given(
    CLIPS,
    st.sampled_from(["speakers:2", "speakers:3", "speakers:all", "random:3"]),
    st.integers(0, 99),
)
def test_every_clip_is_tested_once_and_nothing_leaks(rows, split, seed):
    clips = pd.DataFrame(rows, columns=["speaker", "label", "recording"]).assign(silent=False)
    clips["id"] = clips.index.astype(str)
    try:
        folds = make_split(parse_split(split, seed), Corpus("c", clips), clips, seed).folds
    except InputError as error:
        assume("too few" not in str(error))
        raise
    assert sorted(clip for fold in folds for clip in fold.test) == sorted(clips["id"])
    assert split == "speakers:all" or len(folds) == int(split[-1])
    for fold in folds:
        train = clips[clips["id"].isin(fold.train)]
        test = clips[clips["id"].isin(fold.test)]
        assert len(train) + len(test) == len(clips)
        assert not set(train["recording"]) & set(test["recording"])
        assert split == "random:3" or not set(train["speaker"]) & set(test["speaker"])


def test_folds_follow_the_seed_and_not_the_order_of_rows(clips):
    def tests(table, seed):
        return {fold.test for fold in run_audit(table, "speakers:3", seed=seed).split.folds}

    assert tests(clips, 0) == tests(clips[::-1], 0) != tests(clips, 1)


def test_leaving_one_out_gives_a_fold_to_each_speaker(clips):
    assert [len(fold.test) for fold in run_audit(clips, "speakers:all").split.folds] == [4] * 6


@pytest.mark.parametrize(
    ("split", "cause"),
    [
        ("speakers:7", "6 speakers, too few for 7 folds.*speakers:all"),
        ("speakers:1", "at least 2 folds"),
        ("speaker:5", "Did you mean 'speakers:5'"),
        ("column", "no split column"),
    ],
)
def test_an_impossible_split_is_refused(clips, split, cause):
    with pytest.raises(InputError, match=cause):
        run_audit(clips, split)


def test_a_split_column_is_followed_and_its_validation_set_is_left_out(clips):
    clips["split"] = clips["speaker"].map({"s0": "Test", "s1": "test", "s2": "dev"}).fillna("TRAIN")
    audit = run_audit(clips, "column")
    assert [(len(fold.train), len(fold.test)) for fold in audit.split.folds] == [(12, 8)]
    assert "leaves 4 out" in findings(audit, "untested_clips")[0].message
    assert findings(run_audit(clips, "speakers:3"), "split_column_unused")
    with pytest.raises(InputError, match="has the split 'tset'"):
        run_audit(clips.replace("Test", "tset"), "column")


def test_a_split_column_may_number_the_folds(clips):
    folds = run_audit(clips.assign(split=clips.index // 8), "column").split.folds
    assert [(fold.name, len(fold.test)) for fold in folds] == [("0", 8), ("1", 8), ("2", 8)]


def test_a_given_split_that_shares_speakers_runs_as_asked_with_an_error_finding(clips):
    audit = run_audit(clips.assign(split=["train", "test"] * 12), "column")
    audit.require_usable()
    assert (audit.findings[0].kind, audit.findings[0].severity) == ("speaker_overlap", "error")
    assert len(audit.split.folds[0].train) == len(audit.findings[0].clips) == 12


def test_a_given_split_never_trains_on_a_copy_of_a_test_clip(clips):
    clips.loc[23, "path"] = clips["path"][0]
    audit = run_audit(clips.assign(split=["test"] * 8 + ["train"] * 16), "column")
    assert findings(audit, "duplicate_overlap")[0].clips == (clips["id"][23],)
    assert audit.split.folds[0].train == set(clips["id"][8:23])
