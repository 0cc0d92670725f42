import json

import numpy as np
import pandas as pd
import pytest

import tonebench
from tests.support import findings, write_audio
from tonebench import InputError
from tonebench.corpora.audit import audit_corpus
from tonebench.corpora.corpus import Corpus
from tonebench.corpora.emobox import read_folds


def run_audit(clips, split, **options):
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


def test_emobox_manifests_match_clips_by_stem(clips, tmp_path):
    audit = run_audit(clips, write_manifests(tmp_path / "box", clips, ["s0", "s1"], ["s2"]))
    assert [fold.test for fold in audit.split.folds] == [
        set(clips["id"][:8]),
        set(clips["id"][8:12]),
    ]
    assert [finding.kind for finding in audit.findings] == ["untested_clips"]


def test_emobox_stems_that_repeat_are_told_apart_by_folder(tmp_path):
    names = [f"{speaker}/{label}" for speaker in "ab" for label in ("sad", "angry")]
    paths = [
        str(write_audio(tmp_path / f"{n}.wav", np.full(99, i / 9))) for i, n in enumerate(names)
    ]
    clips = pd.DataFrame({"id": names, "path": paths, "label": ["sad", "angry"] * 2})
    clips["speaker"] = list("aabb")
    folds = run_audit(clips, write_manifests(tmp_path / "box", clips, ["b"])).split.folds
    assert folds[0].test == {"b/sad", "b/angry"}


def test_manifest_rows_without_audio_are_refused_or_skipped_on_request(clips, tmp_path):
    box = write_manifests(tmp_path / "box", clips, ["s0", "s1"], extra=[{"wav": "x/gone.wav"}])
    with pytest.raises(InputError, match=r"gone\.wav.*--skip-unreadable"):
        run_audit(clips, box).require_usable()
    skipped = run_audit(clips, box, skip_unreadable=True)
    skipped.require_usable()
    assert findings(skipped, "not_comparable")[0].clips == ("gone",)


def test_manifests_that_disagree_about_labels_are_reported(clips, tmp_path):
    box = write_manifests(tmp_path / "box", clips, ["s0", "s1"])
    clips.loc[0, "label"] = "sad"
    assert findings(run_audit(clips, box), "not_comparable")[0].clips == (clips["id"][0],)


def test_faulty_manifests_are_refused(clips, tmp_path):
    with pytest.raises(InputError, match="no EmoBox manifests"):
        run_audit(clips, tmp_path)
    with pytest.raises(InputError, match="another corpus"):
        run_audit(
            clips, write_manifests(tmp_path / "a", clips.assign(id=clips["id"] + "x"), ["s0"])
        )
    box = write_manifests(tmp_path / "b", clips, ["s0"], ["s0", "s1"])
    with pytest.raises(InputError, match="4 clips in more than one fold"):
        run_audit(clips, box)
    (box / "fold_2" / "x_train_fold_2.jsonl").unlink()
    with pytest.raises(InputError, match="no train manifest"):
        run_audit(clips, box)


def test_manifests_make_a_corpus_of_any_folder_and_may_list_segments(recording, tmp_path):
    (tmp_path / "folds").mkdir()
    for side, turns in {
        "train": [(0, "sad"), (1, "angry")],
        "test": [(2, "sad"), (2.5, "angry")],
    }.items():
        rows = [
            {
                "key": f"k{t}",
                "wav": "downloads/x/long.flac",
                "emo": label,
                "start_time": t,
                "end_time": t + 0.5,
            }
            for t, label in turns
        ]
        (tmp_path / "folds" / f"mine_{side}_fold_1.jsonl").write_text(
            "\n".join(map(json.dumps, rows))
        )
    result = tonebench.evaluate(tmp_path, "acoustic", split=tmp_path / "folds")
    assert result.predictions["id"].tolist() == ["k2", "k2.5"]
    assert "speakers_unknown" in set(result.findings["kind"])


def list_paths(folder, train, test):
    folder.mkdir()
    for role, paths in {"train": train, "test": test}.items():
        lines = [json.dumps({"wav": path, "emo": "sad"}) for path in paths]
        (folder / f"x_{role}_fold_1.jsonl").write_text("\n".join(lines))
    return folder


def corpus_of(*paths):
    ids = [str(number) for number in range(len(paths))]
    return Corpus("c", pd.DataFrame({"id": ids, "label": "sad", "path": paths}))


def test_a_listed_path_matches_whatever_its_prefix_and_suffix_but_never_an_id(tmp_path):
    corpus = corpus_of("/d/a/m3.take.flac", "/d/b/m3.take.flac", "/d/c.flac")
    box = list_paths(tmp_path / "box", ["x/b/m3.take.pcm", "x/2.wav"], ["x/a/m3.take.wav"])
    [fold], missing_files, _ = read_folds(box, corpus)
    assert (fold.train, fold.test, missing_files) == ({"1"}, {"0"}, ["2.wav"])


@pytest.mark.parametrize(
    ("paths", "listed", "cause"),
    [
        (["/d/a/n.wav", "/d/b/n.wav"], "n.wav", "row 1 of x_test_fold_1.jsonl: 'n' could be any"),
        (
            ["/d/a/n.wav", "/d/b/n.wav"],
            "x/c/n.wav",
            "n.wav could be any of the clips /d/a/n, /d/b/n",
        ),
        (["/d/a/n.wav", "/d/a/n.wav"], "x/a/n.wav", "could be any of the clips 0, 1"),
        (["/d/a/n.wav"], "x/b/n.wav", "both match the clip /d/a/n"),
        (["/d/n.wav"], "x/b/n.wav", "both match the clip /d/n"),
    ],
    ids=["no folder", "another folder", "segments", "rival of a folder", "rival of a name"],
)
def test_a_match_that_could_be_wrong_is_refused(tmp_path, paths, listed, cause):
    box = list_paths(tmp_path / "box", ["x/a/n.wav"], [listed])
    with pytest.raises(InputError, match=cause):
        read_folds(box, corpus_of(*paths))


def test_manifests_for_a_folder_without_audio_are_refused(tmp_path):
    box = list_paths(tmp_path / "box", ["x/a.wav"], ["x/b.wav"])
    with pytest.raises(InputError, match="None of the files"):
        tonebench.load(tmp_path, split=box)
