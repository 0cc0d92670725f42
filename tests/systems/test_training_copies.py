import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tonebench
from tests.support import headline, messages, run_steps, tone
from tonebench.corpora.audit import audit_corpus
from tonebench.media.variation import vary
from tonebench.systems.registry import open_systems
from tonebench.systems.ridge import TunedRidge


@given(st.integers(0, 2**31), st.integers(1, 9000), st.sampled_from([0, 1e-4, 3]))
def test_a_varied_clip_is_finite_unclipped_and_follows_from_its_seed(seed, length, level):
    samples = level * tone(seconds=1)[:length]
    first, second = (vary(samples, np.random.RandomState(seed)) for _ in range(2))
    assert (first == second).all()
    assert first.dtype == np.float32
    assert np.abs(first).max() <= 1


def test_copies_are_in_the_clips_order_and_mix_in_only_other_training_speakers(clips):
    audited = audit_corpus(tonebench.load(clips)).clips
    train = audited[audited["speaker"] < "s3"]
    [system] = open_systems("acoustic+robust+train-on=overlap:5&codec:gsm|gain:3")
    copies = system._copies.of(train, seed=0)
    assert [list(copy["id"]) for copy in copies] == [list(train["id"])] * 4
    assert len({key for copy in copies for key in copy["audio_hash"]}) == 4 * len(train)
    speaker_of = audited.set_index("audio_hash")["speaker"]
    for clip in copies[2].itertuples():
        [talker] = clip.render.args[1][0].sounds
        assert speaker_of[talker.audio_hash] in {"s0", "s1", "s2"} - {clip.speaker}


def test_confidence_is_fitted_on_the_copies_too_and_no_copy_leaves_its_fold():
    rng = np.random.default_rng(0)
    labels = np.arange(600) % 2
    groups = np.arange(600) // 30
    clean = rng.normal(size=(600, 5)) + 2 * labels[:, None]
    both = np.vstack([clean, clean + rng.normal(0, 5, clean.shape)])
    noisy = clean + rng.normal(0, 5, clean.shape)
    gaps = []
    for tunes_on_copies in (False, True):
        model = TunedRidge(0, tunes_on_copies).fit(both, labels, groups)
        accuracy = (model.predict(noisy) == labels).mean()
        gaps.append(model.predict_proba(noisy).max(axis=1).mean() - accuracy)
    assert gaps[1] < gaps[0] - 0.05

    random = rng.normal(size=(600, 700))
    held_out = TunedRidge(0, True).fit(np.vstack([random, random]), labels, groups).held_out_
    assert (held_out.argmax(axis=1) == labels).mean() < 0.6


def test_the_ladder_marks_what_was_trained_on_and_the_copies_help_there():
    corpus = tonebench.load("demo").query("speaker < 'v05'").clips[["path", "label", "speaker"]]
    systems = {"plain": "mfcc", "robust": "mfcc+robust"}
    result = run_steps(
        "ladder",
        corpus=corpus,
        systems=systems,
        conditions=["noise:10", "crop:1"],
        split="speakers:2",
    )
    in_noise = headline(result.scores.query("condition == 'noise:10'"))["value"]
    assert in_noise["robust"] > in_noise["plain"] + 0.1
    assert messages(result, "condition_trained_on").startswith("robust was trained on")
    assert "crop" not in messages(result, "condition_trained_on")
    assert result.details().html.count("this kind was trained on") == 1


def test_a_faulty_condition_is_refused():
    with pytest.raises(tonebench.InputError, match="Did you mean 'noise'"):
        open_systems("acoustic+train-on=nois:10")
