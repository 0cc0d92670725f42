import numpy as np
import pytest
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tonebench
from tests.support import WHISPER, save_tiny_model, tone
from tonebench import InputError
from tonebench.protocols import holdout
from tonebench.systems.acoustic import AcousticFeatures, contours
from tonebench.systems.registry import open_systems
from tonebench.systems.ridge import PENALTIES, TunedRidge, ridge_path


@pytest.mark.parametrize("width", [5, 90])
def test_the_tuning_path_is_scikit_learns_ridge(width):
    chance = np.random.default_rng(0)
    train, test = chance.normal(3, 2, (50, width)), chance.normal(3, 2, (9, width))
    train[:, 0] = 0.1
    gold = chance.choice(3, 50, p=[0.6, 0.3, 0.1])
    for penalty, scores in zip(PENALTIES, ridge_path(train, gold, test, 3), strict=True):
        ridge = RidgeClassifier(penalty * width, class_weight="balanced")
        reference = make_pipeline(StandardScaler(), ridge).fit(train, gold)
        np.testing.assert_allclose(scores, reference.decision_function(test), atol=1e-8)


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
