from pathlib import Path

import numpy as np
import pytest
import soundfile

import tonebench
from tests.support import findings, make_clips, write_audio
from tonebench import InputError
from tonebench.corpora.audit import audit_corpus


def run_audit(clips, split="speakers:3", **options):
    return audit_corpus(tonebench.load(clips), split, **options)


def test_a_sound_corpus_has_no_findings_and_is_counted(clips):
    audit = run_audit(clips)
    assert audit.findings == []
    assert audit.tables()["classes"].to_numpy().tolist() == [["angry", 12, 6], ["sad", 12, 6]]


def test_identical_audio_in_another_container_is_found_and_both_are_kept(clips, tmp_path):
    samples, _ = soundfile.read(clips["path"][0], dtype="int16")
    clips.loc[23, "path"] = str(write_audio(tmp_path / "copy.flac", samples))
    audit = run_audit(clips)
    (finding,) = audit.findings
    assert (finding.kind, finding.clips) == ("duplicate_audio", ("s0_0_0", "s5_1_1"))
    assert "labels differ" in finding.message
    assert len(audit.clips) == 24
    assert any(set(finding.clips) <= fold.test for fold in audit.split.folds)


def test_near_silence_is_named_but_quiet_speech_is_not(clips):
    hiss = np.random.default_rng(0).normal(size=4000)
    for row, dbfs in ((0, -100), (1, -70)):
        write_audio(Path(clips["path"][row]), hiss * 10 ** (dbfs / 20), subtype="FLOAT")
    assert findings(run_audit(clips), "silent")[0].clips == ("s0_0_0",)


def test_unreadable_files_are_refused_with_the_list_or_left_out_on_request(clips):
    Path(clips["path"][0]).unlink()
    Path(clips["path"][5]).write_bytes(Path(clips["path"][5]).read_bytes()[:2000])
    with pytest.raises(InputError, match=r"s0_0_0.wav \(no such file\); s1_0_1.wav \(cut short"):
        run_audit(clips).require_usable()
    skipped = run_audit(clips, skip_unreadable=True)
    skipped.require_usable()
    assert len(skipped.clips) == 22
    assert findings(skipped, "not_comparable")[0].clips == ("s0_0_0", "s1_0_1")


def test_a_corpus_with_no_readable_file_is_refused_even_when_skipping(clips):
    with pytest.raises(InputError, match="Cannot read 24 files"):
        run_audit(clips.assign(path=clips["path"] + "x"), skip_unreadable=True).require_usable()


def test_speakers_who_each_have_one_emotion_are_a_finding(clips):
    clips["label"] = np.where(clips["speaker"] < "s3", "angry", "sad")
    assert "6 of 6 speakers" in findings(run_audit(clips), "speaker_label_confound")[0].message


def test_a_skewed_corpus_is_not_taken_for_a_confounded_one(tmp_path):
    clips = make_clips(tmp_path, labels=("sad", *["neutral"] * 5), takes=1)
    assert not findings(run_audit(clips), "speaker_label_confound")


def test_one_class_is_an_error(clips):
    with pytest.raises(InputError, match="Every clip has the label 'sad'"):
        run_audit(clips.assign(label="sad")).require_usable()


def test_a_class_of_one_speaker_can_be_neither_learnt_nor_given_an_interval(clips):
    clips.loc[0, "label"] = "bored"
    audit = run_audit(clips)
    assert findings(audit, "class_not_trained")[0].clips == ("s0_0_0",)
    assert "'bored'" in findings(audit, "no_interval")[0].message


def test_without_speakers_the_dialogue_is_the_unit_and_independence_is_unchecked(clips):
    audit = run_audit(clips.rename(columns={"speaker": "dialogue"}))
    assert audit.split.description.startswith("3 stratified dialogue folds")
    assert [finding.kind for finding in audit.findings] == ["speakers_unknown"]
    assert findings(run_audit(clips.assign(speaker="")), "speakers_unknown")
