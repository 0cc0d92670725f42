"""Every kind of system, on clips whose pitch gives their arousal away."""

import json

import audmetric
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tonebench
from tests.models.tiny_checkpoints import save_classifier, save_dense_head
from tests.support import (
    FIXTURES,
    make_clips,
    messages,
    rating_scores,
    run_steps,
    save_tiny_model,
)
from tonebench import InputError
from tonebench.models.rating_task import mean_ccc
from tonebench.systems.ridge_regression import TunedRidgeRegression

SAVED = FIXTURES / "system-format-2" / "ratings"


@pytest.fixture(scope="module")
def rated(tmp_path_factory):
    clips = make_clips(tmp_path_factory.mktemp("rated"), labels=(1, 3, 5, 7))
    rng = np.random.default_rng(0)
    arousal = (clips.pop("label") + rng.normal(0, 0.2, len(clips))).clip(1, 7)
    return clips.assign(arousal=arousal, valence=rng.uniform(1, 7, len(clips)))


def pitch(samples):
    hertz = np.abs(np.fft.rfft(samples, 16_000)).argmax()
    return 1 + (hertz - 138) / 55


def ccc(result, target="arousal"):
    return rating_scores(result, target=target)["value"]


def test_the_probe_learns_what_can_be_heard_and_nothing_else(rated):
    result = tonebench.evaluate(rated, "acoustic")
    assert ccc(result)["acoustic"] > 0.9
    assert ccc(result, "valence")["acoustic"] < 0.3
    rows = result.predictions
    for fold, tested in rows.groupby("fold"):
        training_mean = rows["true_arousal"][rows["fold"] != fold].mean()
        np.testing.assert_allclose(tested["baseline_arousal"], training_mean)


def test_correcting_ridge_s_spread_raises_concordance_on_new_speakers():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(4600, 60))
    ratings = features[:, :10].sum(axis=1, keepdims=True) + rng.normal(0, 4, (4600, 1))
    model = TunedRidgeRegression().fit(features[:600], ratings[:600], np.arange(600) // 60)
    predicted = model.predict(features[600:]).ravel()
    shrunk = Ridge(60).fit(features[:600], ratings[:600]).predict(features[600:]).ravel()
    y_true = ratings[600:].ravel()
    assert predicted.std() == pytest.approx(y_true.std(), rel=0.1)
    gain = audmetric.concordance_cc(y_true, predicted) - audmetric.concordance_cc(y_true, shrunk)
    assert gain > 0.03


def test_a_regressor_answers_as_under_cross_val_predict(rated):
    corpus = tonebench.load(rated, target="arousal")
    regressor = make_pipeline(StandardScaler(), Ridge())
    result = tonebench.evaluate(corpus, {"mine": tonebench.Probe("acoustic", regressor)})
    features = tonebench.features(corpus, "acoustic")
    expected = cross_val_predict(regressor, features, rated["arousal"], cv=tonebench.folds(corpus))
    predicted = result.predictions.set_index("id")["arousal"][rated["id"]]
    np.testing.assert_allclose(predicted, expected, atol=1e-4)


def test_a_target_that_some_clips_lack_is_learnt_from_the_others(rated):
    partly = rated.assign(arousal=rated["arousal"].mask(rated.index % 3 == 0))
    systems = {"probe": "acoustic", "mine": tonebench.Probe("acoustic", Ridge())}
    result = tonebench.evaluate(partly, systems)
    assert rating_scores(result)["n"].tolist() == [32, 32]
    assert rating_scores(result, target="valence")["n"].tolist() == [48, 48]
    assert ccc(result).min() > 0.9


def test_one_s_own_system_never_sees_the_test_ratings(rated):
    class Mine:
        def fit(self, train):
            assert train.targets == ["arousal"]

        def predict(self, test):
            assert not {"arousal", "target_arousal", "valence"} & set(test.clips)
            return [pitch(test.audio(clip)) for clip in test.clips["id"]]

    result = tonebench.evaluate(rated, {"mine": Mine(), "function": pitch}, target="arousal")
    assert ccc(result)["mine"] == ccc(result)["function"] > 0.9


def test_a_function_s_scale_is_noticed_and_can_be_declared(rated):
    def from_0_to_1(samples):
        return {"EmoAct": (pitch(samples) - 1) / 6}

    undeclared = tonebench.evaluate(rated, from_0_to_1, target="arousal")
    assert messages(undeclared, "scale_mismatch")
    scales = {"scale": "0..1", "corpus_scale": "1..7"}
    assert ccc(tonebench.evaluate(rated, from_0_to_1, target="arousal", **scales)).min() > 0.9


def test_a_checkpoint_s_ratings_go_by_name_and_are_never_classes(rated, clips, tmp_path):
    names = {"0": "valence", "1": "dominance", "2": "arousal"}
    save_dense_head(tmp_path / "model", id2label=names, problem_type="regression", vocab_size=None)
    system = f"classifier:{tmp_path / 'model'}"
    evaluated = tonebench.evaluate(rated, system).predictions.set_index("id")
    predicted = tonebench.predict(rated[["id", "path"]], system).set_index("id")
    assert {"arousal", "dominance", "valence"} <= set(predicted)
    np.testing.assert_allclose(evaluated["arousal"], predicted["arousal"][evaluated.index])
    with pytest.raises(InputError, match="ratings"):
        tonebench.evaluate(clips, system)
    with pytest.raises(InputError, match="classes"):
        tonebench.evaluate(rated, f"classifier:{save_classifier(tmp_path / 'classes')}")


def test_the_loss_is_the_concordance_of_the_rated_clips():
    answers, ratings = torch.randn(2, 30, 2, generator=torch.manual_seed(0), dtype=torch.float64)
    ratings[:7, 1] = torch.nan
    first = audmetric.concordance_cc(ratings[:, 0].numpy(), answers[:, 0].numpy())
    second = audmetric.concordance_cc(ratings[7:, 1].numpy(), answers[7:, 1].numpy())
    assert float(mean_ccc(answers, ratings)) == pytest.approx((first + second) / 2)


@pytest.mark.parametrize("kind", ["acoustic", "finetune"])
def test_a_saved_system_rates_as_before_also_in_predict(rated, tmp_path, kind):
    system = kind
    if kind == "finetune":
        model = save_tiny_model(tmp_path / "model", "whisper")
        system = f"finetune:{model}+rate=3e-3+batch=8+epochs=12+patience=12"
    sides = rated.assign(split=np.where(rated["speaker"] < "s4", "train", "test"))
    options = {"split": "column", "target": "arousal", "corpus_scale": "1..7"}
    before = tonebench.evaluate(sides, system, **options)
    assert ccc(before).min() > 0.7
    expected = before.predictions.set_index("id")["arousal"]

    folder = tonebench.train(sides, system, tmp_path / "saved", **options)
    predicted = tonebench.predict(sides[["id", "path"]], folder).set_index("id")["arousal"]
    np.testing.assert_allclose(predicted[expected.index], expected, atol=1e-4)

    percent = sides.assign(arousal=(sides["arousal"] - 1) / 6 * 100)
    after = tonebench.evaluate(percent, folder, **options | {"corpus_scale": "0..100"})
    assert ccc(after).min() == pytest.approx(ccc(before).min(), abs=1e-4)


def test_a_stored_system_of_ratings_opens_whole_and_makes_a_timeline(tmp_path):
    assert json.loads((SAVED / "system.json").read_text())["targets"] == ["arousal", "valence"]
    expected = pd.read_csv(SAVED.with_suffix(".csv"), index_col="id")
    demo = tonebench.load("demo")
    clips = demo.clips[demo.clips["id"].isin(expected.index)]
    predicted = tonebench.predict(clips[["id", "path"]], SAVED).set_index("id")
    np.testing.assert_allclose(predicted.loc[expected.index, list(expected)], expected, atol=5e-3)

    pause = np.zeros(24_000, np.float32)
    samples = np.concatenate([part for id in clips["id"][:3] for part in (demo.audio(id), pause)])
    rows = tonebench.predict((samples, 16_000), SAVED, timeline=True, out=tmp_path / "labels.txt")
    assert rows["arousal"].notna().sum() == 3
    assert (tmp_path / "labels.txt").read_text().count("arousal") == 3
    assert tonebench.plot.timeline(rows, audio=(samples, 16_000)).get_legend()


def test_corpora_on_other_scales_are_pooled_only_once_those_are_declared(rated):
    first = rated[:24]
    second = rated[24:].assign(arousal=(rated["arousal"][24:] - 1) / 6)
    corpora = {"first": first, "second": second}
    options = {"split": "corpora", "target": "arousal"}
    with pytest.raises(InputError, match="--corpus-scale"):
        tonebench.evaluate(corpora, "acoustic", **options)
    scales = {"first": "1..7", "second": "0..1"}
    result = tonebench.evaluate(corpora, "acoustic", corpus_scale=scales, **options)
    assert ccc(result).min() > 0.8
    assert "CCC" in result.to_latex()


def test_the_ladder_climbs_with_ratings_and_says_which_rungs_do_not_apply():
    result = run_steps("ladder", target="arousal", systems=["acoustic"], conditions=["noise:0"])
    scores = result.scores.query("metric == 'ccc' and system == 'acoustic'")
    assert {"none", "noise:0", "target:raters"} <= set(scores["condition"])
    assert scores["corpus"].nunique() == 2
    assert scores["slice"].str.startswith("sex:").any()
    assert "Krippendorff" in str(result)
    assert "not apply" in str(result)
