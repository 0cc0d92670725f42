import numpy as np
import pandas as pd
import pytest

import tonebench
from tests.support import write_audio
from tonebench.corpora.audit import audit_corpus
from tonebench.corpora.corpus import samples_of
from tonebench.corpora.fingerprints import StoredFingerprints
from tonebench.media import fingerprint
from tonebench.media.mixing import reverberate, simulate_room

DEMO = tonebench.load("demo").clips


def inspected(clips):
    return audit_corpus(tonebench.load(clips)).clips


def as_clips(sounds, folder):
    paths = [str(write_audio(folder / f"{n}.wav", sound)) for n, sound in enumerate(sounds)]
    return inspected(pd.DataFrame({"path": paths, "label": "sad"}))


def count_candidates(first, second):
    matrices = [StoredFingerprints.of(clips).fingerprints for clips in (first, second)]
    return len({row for rows, _ in fingerprint.similar_between(*matrices) for row in rows})


def test_a_shared_room_makes_fingerprints_alike_and_no_copies(tmp_path):
    room = simulate_room(1.0, np.random.RandomState(0))
    noise = np.random.default_rng(0).normal(0, 0.1, (8, 160_000))
    clips = as_clips([reverberate(sound, room) for sound in noise], tmp_path)
    assert count_candidates(clips[4:], clips[:4]) == 4
    assert StoredFingerprints.of(clips[:4]).recognises(clips).tolist() == [True] * 4 + [False] * 4


def test_a_shared_faint_background_makes_no_copies(tmp_path):
    background = np.random.default_rng(0).normal(0, 0.003, 32_000)
    time = np.arange(32_000) / 16_000
    notes = [0.3 * np.hanning(32_000) * np.sin(2 * np.pi * hertz * time) for hertz in (200, 300)]
    clips = as_clips([note + background for note in notes], tmp_path)
    assert count_candidates(clips[1:], clips[:1]) == 1
    assert StoredFingerprints.of(clips[:1]).recognises(clips).tolist() == [True, False]


def test_many_copies_of_one_clip_are_all_recognised(tmp_path):
    clips = inspected(DEMO[:12])
    samples = samples_of(clips.iloc[0])
    copies = as_clips([gain * samples for gain in np.linspace(0.3, 0.9, 12)], tmp_path)
    assert StoredFingerprints.of(clips).recognises(copies).all()


def test_clips_that_are_like_no_stored_one_are_not_decoded(fresh_cache):
    clips = inspected(DEMO[:24])
    stored = StoredFingerprints.of(clips[:12])
    assert not stored.recognises(clips[12:].assign(path="gone.wav")).any()


def test_fingerprints_of_silent_clips_alone_are_stored_and_match_nothing(tmp_path):
    content = StoredFingerprints.of(as_clips([np.zeros(8000)], tmp_path)).to_bytes()
    assert not StoredFingerprints.from_bytes(content).recognises(inspected(DEMO[:2])).any()


def test_similar_fingerprints_are_found_in_a_large_store_without_false_ones():
    rng = np.random.default_rng(0)
    stored = rng.random((20_000, 256)) < 0.5
    sought = rng.random((500, 256)) < 0.5
    sought[:50] = stored[-50:] ^ (rng.random((50, 256)) < 0.12)
    batches = fingerprint.similar_between(np.packbits(sought, axis=1), np.packbits(stored, axis=1))
    pairs = {pair for batch in batches for pair in zip(*batch, strict=True)}
    assert pairs == {(n, 19_950 + n) for n in range(50)}


@pytest.mark.parametrize("name", ["ravdess", "emodb"])
def test_no_real_clip_is_taken_for_one_of_another_speaker(real_corpus, name):
    clips = tonebench.load(real_corpus(name)).clips
    clips = inspected(clips[clips["speaker"].isin(sorted(set(clips["speaker"]))[:4])])
    is_stored = clips["speaker"].isin(sorted(set(clips["speaker"]))[:2])
    assert (StoredFingerprints.of(clips[is_stored]).recognises(clips) == is_stored).all()
