import tracemalloc

import numpy as np
import pytest
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.preprocessing import StandardScaler

import tonebench
from tests.support import WHISPER, save_tiny_model, tone
from tonebench import InputError
from tonebench.protocols import holdout
from tonebench.systems import least_squares
from tonebench.systems.acoustic import AcousticFeatures, contours
from tonebench.systems.registry import open_systems
from tonebench.systems.ridge import PENALTIES, TunedRidge


@pytest.mark.parametrize("width", [5, 90])
def test_fits_and_held_out_scores_are_scikit_learns_ridge(width, monkeypatch):
    monkeypatch.setattr(least_squares, "_ROWS_AT_ONCE", 7)
    chance = np.random.default_rng(0)
    features, targets = chance.normal(3, 2, (60, width)), chance.normal(size=(60, 3))
    features[:, 0] = 0.1
    weights, held = chance.uniform(0.2, 3, 60), np.arange(60) % 4 == 0
    problem = least_squares.LeastSquares(list(features), targets, weights)
    scaled = StandardScaler().fit_transform(features)
    for penalty, scores in zip(PENALTIES, problem.held_out(held, PENALTIES), strict=True):
        ridge = Ridge(penalty).fit(scaled[~held], targets[~held], weights[~held])
        np.testing.assert_allclose(scores, ridge.predict(scaled[held]), atol=1e-8)
        found, whole = problem.weights(penalty), Ridge(penalty).fit(scaled, targets, weights)
        np.testing.assert_allclose(
            features @ found[:-1] + found[-1], whole.predict(scaled), atol=1e-8
        )


def test_a_class_between_two_others_is_not_masked():
    gold = np.arange(900) % 3
    features = gold[:, None] + np.random.default_rng(0).normal(0, 0.3, (900, 2))
    probe = TunedRidge().fit(features[:600], gold[:600], np.arange(600) // 30)
    assert np.mean(probe.predict(features[601::3]) == 1) > 0.9
    plain = RidgeClassifier().fit(features[:600], gold[:600])
    assert np.mean(plain.predict(features[601::3]) == 1) < 0.7


def test_a_fit_takes_no_copy_of_the_features():
    features = list(np.random.default_rng(0).normal(size=(40_000, 400)).astype(np.float32))
    tracemalloc.start()
    TunedRidge().fit(features, np.arange(40_000) % 2, np.arange(40_000) // 1000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40_000 * 400 * 4


def test_altered_copies_stay_on_their_clip_s_side_and_are_never_tested(
    tmp_path, clips, fresh_cache
):
    noise, labels = np.random.default_rng(0).normal(size=(80, 200)), np.arange(80) % 2
    probe = TunedRidge().fit(np.tile(noise, (3, 1)), labels, np.zeros(80))
    assert np.mean(probe.held_out_.argmax(axis=1) == labels) < 0.7
    result = tonebench.evaluate(
        clips, f"probe:{save_tiny_model(tmp_path / 'm', 'whisper')}+augment"
    )
    [facts] = result._record.provenance["systems"].values()
    assert (facts["encoded"], len(result.predictions)) == (72, 24)


def test_confidence_is_calibrated_for_new_speakers_and_not_for_familiar_ones():
    chance = np.random.default_rng(0)
    speaker, gold = np.repeat(np.arange(220), 30), np.arange(6600) % 3
    manner = chance.normal(0, 1, (220, 3, 60))[speaker, gold]
    features = 2 * np.eye(60)[gold] + manner + chance.normal(0, 0.5, (6600, 60))
    train = speaker < 20

    def overconfidence(groups):
        p = TunedRidge().fit(features[train], gold[train], groups).predict_proba(features[~train])
        return p.max(axis=1).mean() - (p.argmax(axis=1) == gold[~train]).mean()

    assert abs(overconfidence(speaker[train])) < 0.08
    assert overconfidence(np.arange(600)) > 0.2


@pytest.mark.parametrize("groups", ["ssss", "sstt", "stst", "st"])
def test_the_smallest_training_sets_still_give_probabilities(groups):
    labels = np.array(list("abab"[: len(groups)]))
    features = (labels == "a")[:, None] + np.zeros((1, 3))
    probe = TunedRidge().fit(features, labels, np.array(list(groups)))
    assert probe.predict(features).tolist() == labels.tolist()
    assert probe.predict_proba(features).max() < 1


def test_test_speakers_influence_nothing_about_their_fold():
    def first_fold(clips):
        checked = holdout.audit(tonebench.load(clips), "column")
        return holdout.predict(open_systems("acoustic"), checked).set_index("id").filter(like="p_")

    clips = tonebench.load("demo").clips
    clips["split"] = np.where(clips["speaker"] <= "v02", "test", "train")
    before = first_fold(clips)
    tested = clips["split"] == "test"
    clips.loc[tested, "label"] = np.roll(clips["label"][tested], 7)
    after = first_fold(clips[clips["speaker"] != "v02"])
    np.testing.assert_allclose(after, before.loc[after.index], atol=1e-12)


@pytest.mark.parametrize("hertz", [75, 120, 233, 480])
def test_pitch_is_the_fundamental_even_under_a_stronger_harmonic(hertz):
    voice = tone(hertz) + 1.5 * tone(2 * hertz) + tone(3 * hertz)
    assert np.median(contours(voice)["pitch"]) == pytest.approx(hertz, rel=0.01)


def test_acoustic_features_are_finite_for_silence_noise_and_one_sample():
    noise = np.random.default_rng(0).normal(size=8000).astype(np.float32)
    vectors = AcousticFeatures()([np.zeros(8000, np.float32), noise, noise[:1], tone()])
    assert np.isfinite(np.stack(vectors)).all()


def test_systems_are_named_as_typed_less_parent_folders(tmp_path):
    folder = save_tiny_model(tmp_path / "mine", "whisper")
    typed = ["base=acoustic", f"probe:{WHISPER}", f"probe:{folder}", f"probe:{folder}+padded"]
    names = ["base", f"probe:{WHISPER}", "probe:mine", "probe:mine+padded"]
    assert [system.name for system in open_systems(typed)] == names


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        (["accoustic"], "Did you mean 'acoustic'"),
        ([WHISPER], f"Did you mean 'probe:{WHISPER}'"),
        (["probe:"], "probe:MODEL"),
        (["probe:not a model!"], "neither a folder nor a hub id"),
        (["acoustic", "acoustic"], "Two systems are named"),
        ([], "at least one"),
    ],
)
def test_a_faulty_system_is_refused(typed, cause):
    with pytest.raises(InputError, match=cause):
        open_systems(typed)
