from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soxr

import tonebench
from tests.support import findings, messages, write_audio
from tonebench.corpora.audit import audit_corpus
from tonebench.media.audio import read_audio
from tonebench.media.fingerprint import similar_pairs

DEMO = tonebench.load("demo").clips
EDITS = {
    "copy.mp3": lambda samples: (soxr.resample(samples, 16_000, 44_100), 44_100),
    "telephone.wav": lambda samples: (soxr.resample(samples, 16_000, 8000), 8000),
    "quieter and padded.flac": lambda samples: (np.pad(samples / 3, (5000, 900)), 16_000),
}


def copy_of(clip, path):
    write_audio(path, *EDITS[path.name](read_audio(Path(clip["path"])).samples))
    return pd.DataFrame([{**clip, "id": "copy", "path": str(path), "speaker": "v10"}])


@pytest.mark.parametrize("name", EDITS)
def test_an_edited_copy_under_another_speaker_is_found_and_never_crosses_a_split(tmp_path, name):
    clips = pd.concat([DEMO, copy_of(DEMO.iloc[0], tmp_path / name)])
    audit = audit_corpus(tonebench.load(clips), "speakers:all")
    (finding,) = findings(audit, "duplicate_audio")
    assert set(finding.clips) == {"copy", DEMO["id"][0]}
    assert "speakers differ" in finding.message
    assert any(set(finding.clips) <= fold.test for fold in audit.split.folds)


def test_similar_fingerprints_are_found_among_many_without_false_ones():
    rng = np.random.default_rng(0)
    bits = rng.random((20_000, 256)) < 0.5
    bits[-50:] = bits[:50] ^ (rng.random((50, 256)) < 0.12)
    assert list(similar_pairs(np.packbits(bits, axis=1))) == [(n, 19_950 + n) for n in range(50)]


def test_two_corpora_are_checked_for_shared_recordings_and_speakers(tmp_path):
    first = DEMO[DEMO["speaker"] < "v04"]
    second = DEMO[DEMO["speaker"] > "v07"]
    apart = tonebench.audit(first, against=second).findings
    assert set(apart["kind"]) == {"not_comparable", "overlap_checked"}
    leaky = pd.concat([second, copy_of(first.iloc[0], tmp_path / "copy.mp3")]).replace(
        {"speaker": {"v08": "v03"}}
    )
    result = tonebench.audit(first, against=leaky)
    assert f"{first['id'][0]} = copy" in messages(result, "duplicate_overlap")
    assert "(v03)" in messages(result, "speaker_overlap")


def test_clipping_a_telling_sentence_and_a_shared_dialogue_are_findings(clips):
    path = Path(clips["path"][0])
    write_audio(path, np.clip(5 * read_audio(path).samples, -1, 1))
    clips = clips.assign(text="I am " + clips["label"], dialogue=clips.index % 3)
    audit = audit_corpus(tonebench.load(clips), "speakers:3")
    assert findings(audit, "clipped")[0].clips == ("s0_0_0",)
    assert "2 of 2 sentences" in findings(audit, "sentence_label_confound")[0].message
    assert findings(audit, "dialogue_overlap")[0].severity == "warning"
    assert not findings(audit_corpus(tonebench.load("demo")), "sentence_label_confound")
