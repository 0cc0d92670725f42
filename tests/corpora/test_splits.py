import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import tonebench
from tests.support import findings, write_audio
from tonebench import InputError
from tonebench.corpora.audit import audit_corpus
from tonebench.corpora.corpus import Corpus
from tonebench.corpora.folds import assign_folds
from tonebench.corpora.splits import make_split, parse_split

# speaker, label, recording
CLIPS = st.lists(
    st.tuples(st.sampled_from("stuvwxyz"), st.sampled_from("abc"), st.integers(0, 150)),
    min_size=6,
    max_size=40,
)


def audit(clips, split, **options):
    return audit_corpus(tonebench.load(clips), split, **options)


def write_manifests(folder, clips, *test_speakers, extra=()):
    for number, speakers in enumerate(test_speakers, start=1):
        (folder / f"fold_{number}").mkdir(parents=True)
        tested = clips["speaker"].isin(speakers)
        for side, rows in (("train", clips[~tested]), ("test", clips[tested])):
            listed = [
                {"wav": f"downloads/x/{c.id}.mp4", "emo": c.label[0]} for c in rows.itertuples()
            ]
            lines = "\n".join(map(json.dumps, [*listed, *extra]))
            (folder / f"fold_{number}" / f"x_{side}_fold_{number}.jsonl").write_text(lines)
    (folder / "label_map.json").write_text('{"A": "Anger", "s": "Sad"}')
    return folder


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
        train, test = clips[clips["id"].isin(fold.train)], clips[clips["id"].isin(fold.test)]
        assert len(train) + len(test) == len(clips)
        assert not set(train["recording"]) & set(test["recording"])
        assert split == "random:3" or not set(train["speaker"]) & set(test["speaker"])


@given(st.integers(0, 1000))
def test_folds_are_stratified(seed):
    speakers = np.repeat(np.arange(15), 4)
    labels = np.where(speakers % 3 == 0, "rare", "common")
    counts = pd.crosstab(assign_folds(speakers, labels, 5, seed), labels)
    assert counts.to_numpy().tolist() == [[8, 4]] * 5


def test_folds_follow_the_seed_and_not_the_order_of_rows(clips):
    def tests(table, seed):
        return {fold.test for fold in audit(table, "speakers:3", seed=seed).split.folds}

    assert tests(clips, 0) == tests(clips[::-1], 0) != tests(clips, 1)


def test_leaving_one_out_gives_a_fold_to_each_speaker(clips):
    assert [len(fold.test) for fold in audit(clips, "speakers:all").split.folds] == [4] * 6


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
        audit(clips, split)


def test_a_split_column_is_followed_and_its_validation_set_is_left_out(clips):
    clips["split"] = clips["speaker"].map({"s0": "Test", "s1": "test", "s2": "dev"}).fillna("TRAIN")
    checked = audit(clips, "column")
    assert [(len(fold.train), len(fold.test)) for fold in checked.split.folds] == [(12, 8)]
    assert "leaves 4 out" in findings(checked, "untested_clips")[0].message
    assert findings(audit(clips, "speakers:3"), "split_column_unused")
    with pytest.raises(InputError, match="has the split 'tset'"):
        audit(clips.replace("Test", "tset"), "column")


def test_a_split_column_may_number_the_folds(clips):
    folds = audit(clips.assign(split=clips.index // 8), "column").split.folds
    assert [(fold.name, len(fold.test)) for fold in folds] == [("0", 8), ("1", 8), ("2", 8)]


def test_a_given_split_that_shares_speakers_runs_as_asked_with_an_error_finding(clips):
    checked = audit(clips.assign(split=["train", "test"] * 12), "column")
    checked.require_usable()
    assert (checked.findings[0].kind, checked.findings[0].severity) == ("speaker_overlap", "error")
    assert len(checked.split.folds[0].train) == len(checked.findings[0].clips) == 12


def test_a_given_split_never_trains_on_a_copy_of_a_test_clip(clips):
    clips.loc[23, "path"] = clips["path"][0]
    checked = audit(clips.assign(split=["test"] * 8 + ["train"] * 16), "column")
    assert findings(checked, "duplicate_overlap")[0].clips == (clips["id"][23],)
    assert checked.split.folds[0].train == set(clips["id"][8:23])


def test_emobox_manifests_match_clips_by_stem(clips, tmp_path):
    checked = audit(clips, write_manifests(tmp_path / "box", clips, ["s0", "s1"], ["s2"]))
    assert [fold.test for fold in checked.split.folds] == [
        set(clips["id"][:8]),
        set(clips["id"][8:12]),
    ]
    assert [finding.kind for finding in checked.findings] == ["untested_clips"]


def test_emobox_stems_that_repeat_are_told_apart_by_folder(tmp_path):
    names = [f"{speaker}/{label}" for speaker in "ab" for label in ("sad", "angry")]
    paths = [
        str(write_audio(tmp_path / f"{n}.wav", np.full(99, i / 9))) for i, n in enumerate(names)
    ]
    clips = pd.DataFrame({"id": names, "path": paths, "label": ["sad", "angry"] * 2})
    clips["speaker"] = list("aabb")
    folds = audit(clips, write_manifests(tmp_path / "box", clips, ["b"])).split.folds
    assert folds[0].test == {"b/sad", "b/angry"}


def test_manifest_rows_without_audio_are_refused_or_skipped_on_request(clips, tmp_path):
    box = write_manifests(tmp_path / "box", clips, ["s0", "s1"], extra=[{"wav": "x/gone.wav"}])
    with pytest.raises(InputError, match=r"gone\.wav.*--skip-unreadable"):
        audit(clips, box).require_usable()
    skipped = audit(clips, box, skip_unreadable=True)
    skipped.require_usable()
    assert findings(skipped, "not_comparable")[0].clips == ("gone",)


def test_manifests_that_disagree_about_labels_are_reported(clips, tmp_path):
    box = write_manifests(tmp_path / "box", clips, ["s0", "s1"])
    clips.loc[0, "label"] = "sad"
    assert findings(audit(clips, box), "not_comparable")[0].clips == (clips["id"][0],)


def test_faulty_manifests_are_refused(clips, tmp_path):
    with pytest.raises(InputError, match="no EmoBox manifests"):
        audit(clips, tmp_path)
    with pytest.raises(InputError, match="another corpus"):
        audit(clips, write_manifests(tmp_path / "a", clips.assign(id=clips["id"] + "x"), ["s0"]))
    box = write_manifests(tmp_path / "b", clips, ["s0"], ["s0", "s1"])
    with pytest.raises(InputError, match="4 clips in more than one fold"):
        audit(clips, box)
    (box / "fold_2" / "x_train_fold_2.jsonl").unlink()
    with pytest.raises(InputError, match="no train manifest"):
        audit(clips, box)
