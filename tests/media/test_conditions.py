from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

import tonebench
from tests.support import tone, write_audio
from tonebench import InputError
from tonebench.corpora.audit import audit_corpus
from tonebench.corpora.corpus import samples_of
from tonebench.corpora.degradation import open_conditions
from tonebench.media.audio import read_audio
from tonebench.media.conditions import parse_condition
from tonebench.media.speech import speech_mask

WORDS = slice(16_000, 32_000)


def half_silent(hertz=200):
    return np.pad(tone(hertz, seconds=1) / 4, (16_000, 0))


def degrade(text, samples, sounds=(), seed=0):
    for step in parse_condition(text).steps:
        samples = step.apply(samples, sounds, np.random.RandomState(seed))
    return samples


def ratio(clean, mixed, where):
    return 10 * np.log10(np.sum(clean[where] ** 2) / np.sum((mixed - clean)[where] ** 2))


@pytest.fixture(scope="module")
def speech():
    return read_audio(Path(tonebench.load("demo").clips["path"][0])).samples


@given(st.integers(-5, 50), st.integers(0, 99), st.sampled_from([0, 1, 6]))
def test_noise_has_the_asked_ratio_where_there_is_speech(decibels, seed, recordings):
    bark = np.pad(np.random.default_rng(seed).normal(size=3000), (50_000, 20_000))
    mixed = degrade(f"noise:{decibels}", half_silent(), [bark] * recordings, seed)
    assert ratio(half_silent(), mixed, WORDS) == pytest.approx(decibels, abs=0.01)


def test_a_mix_that_would_clip_is_turned_down_and_keeps_its_ratio():
    loud = 12 * half_silent()
    mixed = degrade("noise:0", loud)
    scale = mixed @ loud / (loud @ loud)
    assert np.abs(mixed).max() <= 1
    assert ratio(scale * loud, mixed, WORDS) == pytest.approx(0, abs=0.1)


@pytest.mark.parametrize(
    ("codec", "kept", "removed"),
    [
        ("g711", 3000, 4200),
        ("gsm", 3000, 4200),
        ("g722", 6500, None),
        ("opus:8k", 3000, 4800),
        ("opus:32k", 6500, None),
        ("mp3:32k", 6000, 7800),
        ("mp3:8k", 2000, 4800),
    ],
)
def test_a_codec_is_aligned_and_has_its_own_band(speech, codec, kept, removed):
    degraded = degrade(f"codec:{codec}", speech)
    assert len(degraded) == len(speech) and not np.allclose(degraded, speech, atol=1e-4)
    assert abs(signal.correlate(degraded, speech).argmax() - len(speech) + 1) <= 1
    hiss = np.random.default_rng(0).normal(0, 0.1, 32_000).astype(np.float32)
    hertz, before = signal.welch(hiss, 16_000)
    gain = 10 * np.log10(signal.welch(degrade(f"codec:{codec}", hiss), 16_000)[1] / before)
    assert gain[np.abs(hertz - kept) < 200].mean() > -10
    assert removed is None or gain[hertz > removed].max() < -30


@pytest.mark.parametrize("text", ["codec:gsm", "codec:opus", "codec:mp3", "reverb", "noise:0"])
@pytest.mark.parametrize("samples", [np.zeros(900, np.float32), tone()[:1]])
def test_silence_and_a_single_sample_stay_finite(text, samples):
    degraded = degrade(text, samples)
    assert len(degraded) == len(samples) and np.isfinite(degraded).all()


def test_a_room_decays_as_asked_and_keeps_the_direct_sound_in_place():
    click = np.eye(1, 32_000, 100, dtype=np.float32)[0]
    degraded = degrade("reverb:0.8", click)
    early, late = (np.sum(degraded[start : start + 1600] ** 2) for start in (1000, 7400))
    assert np.abs(degraded).argmax() == 100
    assert 10 * np.log10(early / late) == pytest.approx(30, abs=1)


def test_gain_and_crop():
    np.testing.assert_allclose(degrade("gain:-6", tone()), tone() * 0.501187, rtol=1e-5)
    assert degrade("gain:+40", tone()).max() == 1
    for seed in range(5):
        cropped = degrade("crop:0.5", half_silent(), seed=seed)
        assert len(cropped) == 8000 and speech_mask(cropped).all()
    assert len(degrade("crop:1.5", half_silent())) == 24_000
    np.testing.assert_array_equal(degrade("crop:9", tone()), tone())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("nosie:10", "Did you mean 'noise'"),
        ("reverb+hiss:3", "Unknown condition"),
        ("noise", "noise:DB"),
        ("noise:nan", "noise:DB"),
        ("gain:3:x", "gain:DB"),
        ("crop:-1", "0.05 to"),
        ("reverb:-1", "0.05 to"),
        ("codec:amr", "g711"),
        ("codec:mp3:33k", "32k"),
        ("codec:gsm:8k", "fixed bit rate"),
        ("noise:10:nowhere", "needs the folder nowhere"),
        ("gain:1+" * 11 + "gain:1", "at most 10"),
        ("", "Unknown condition"),
    ],
)
def test_a_faulty_condition_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        open_conditions([text])


@given(st.text("noisecdgm:+-.0159k /", max_size=20))
def test_any_text_is_a_condition_or_a_clear_error(text):
    try:
        assert parse_condition(text).steps
    except InputError as error:
        assert "condition" in str(error)


def rendered(text, clips, talkers=None, seed=0):
    (condition,) = open_conditions(text)
    rows = condition.apply(clips, clips if talkers is None else talkers, seed)
    return {clip.id: (clip.audio_hash, samples_of(clip).tobytes()) for clip in rows.itertuples()}


def test_a_clip_s_degradation_depends_on_its_sound_and_the_seed_alone(clips):
    table = audit_corpus(tonebench.load(clips)).clips
    whole, text = rendered("reverb+babble:10+noise:20", table), "reverb+babble:10+noise:20"
    assert rendered(text, table[5:9][::-1], table[::-1]).items() <= whole.items()
    reseeded = rendered(text, table, seed=1)
    assert all(a != b for clip in whole for a, b in zip(whole[clip], reseeded[clip], strict=True))


def test_noise_comes_from_the_folder_and_follows_an_edit(clips, tmp_path):
    table = audit_corpus(tonebench.load(clips)).clips[:1]
    folder = tmp_path / "street+cafe"
    write_audio(folder / "silence.wav", np.zeros(900))
    assert open_conditions(f"noise:5:{write_audio(folder / 'a.wav').parent}+gain:1")[0].name == (
        "noise:5:street+cafe+gain:1"
    )
    hashes = set()
    for hertz in (1000, 3000):
        write_audio(folder / "a.wav", tone(hertz, rate=48_000), rate=48_000)
        ((audio_hash, mixed),) = rendered(f"noise:5:{folder}", table).values()
        added = np.frombuffer(mixed, np.float32) - samples_of(table.iloc[0])
        assert np.abs(np.fft.rfft(added)).argmax() / 0.3 == pytest.approx(hertz, abs=5)
        hashes.add(audio_hash)
    assert len(hashes) == 2
    (folder / "b.wav").write_text("not audio")
    with pytest.raises(InputError, match=r"b\.wav"):
        open_conditions(f"noise:5:{folder}")
