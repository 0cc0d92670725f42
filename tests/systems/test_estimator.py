"""A user's scikit-learn classifier as a Probe."""

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import tonebench
from tests.support import WHISPER, headline, make_labels, messages, run_steps
from tonebench import InputError, Probe

LABELS = make_labels(speakers=10)
NOISE = np.random.default_rng(0).normal(size=(len(LABELS), 4))
EMBEDDINGS = (pd.get_dummies(LABELS["label"]) * 2 + NOISE).set_index(LABELS["id"])


@pytest.fixture(autouse=True)
def no_audio_here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_as_cross_val_predict(corpus, source):
    corpus = tonebench.load(corpus)
    classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    found = tonebench.evaluate(corpus, Probe(source, classifier), seed=3).predictions
    found = found.set_index("id").loc[corpus.clips["id"]]
    features = tonebench.features(corpus, source)
    folds = tonebench.folds(corpus, seed=3)
    labels = corpus.clips["label"]
    shares = cross_val_predict(classifier, features, labels, cv=folds, method="predict_proba")
    assert found["prediction"].tolist() == list(np.unique(labels)[shares.argmax(axis=1)])
    np.testing.assert_allclose(found.filter(like="p_"), shares, atol=1e-6)


def test_it_predicts_as_scikit_learn_does_on_the_features_and_folds():
    assert_as_cross_val_predict("demo", "acoustic")
    assert_as_cross_val_predict(LABELS, EMBEDDINGS[::-1])


def test_it_does_on_ravdess(real_corpus, monkeypatch):
    monkeypatch.undo()  # the data folder may be relative
    assert_as_cross_val_predict(real_corpus("ravdess"), "acoustic")


class Recording(DummyClassifier):
    """Notes which speakers each fit is given. The features are a column for each speaker."""

    fits = []  # noqa: RUF012

    def fit(self, X, y, sample_weight=None):
        self.fits.append(np.asarray(X).argmax(axis=1))
        return super().fit(X, y)


GRID = {"strategy": ["prior"]}


@pytest.mark.parametrize(
    ("search", "fits_per_fold"),
    [
        (GridSearchCV(Recording(), GRID), 6),
        (GridSearchCV(Recording(), GRID, cv=KFold(3, shuffle=True)), 4),
        (make_pipeline(StandardScaler(), GridSearchCV(Recording(), GRID, cv=2)), 3),
        (CalibratedClassifierCV(Recording(), cv=2), 2),
        (GridSearchCV(GridSearchCV(Recording(), GRID, cv=2), {"refit": [True]}, cv=2), 9),
    ],
    ids=range(5),
)
def test_every_inner_fit_gets_whole_speakers(search, fits_per_fold):
    speakers = pd.get_dummies(LABELS["speaker"], dtype=float).set_index(LABELS["id"])
    Recording.fits.clear()
    tonebench.evaluate(LABELS, Probe(speakers, search))
    assert len(Recording.fits) == 5 * fits_per_fold
    assert {size for fit in Recording.fits for size in np.bincount(fit)} <= {0, 12}


def test_the_classifier_is_seeded_and_the_user_s_is_left_unfitted():
    trees = ExtraTreesClassifier(3)
    probe = Probe(EMBEDDINGS, trees)
    first, again = (tonebench.evaluate(LABELS, probe).predictions for _ in range(2))
    assert first.equals(again)
    assert (trees.random_state, hasattr(trees, "classes_")) == (None, False)


def test_embeddings_need_no_audio_and_the_report_says_what_was_not_checked(tmp_path):
    systems = [Probe(EMBEDDINGS), Probe(EMBEDDINGS, SVC(C=3))]
    tonebench.evaluate(LABELS, systems, out=tmp_path / "run")
    result = tonebench.reopen(tmp_path / "run")
    assert headline(result.scores)["value"].min() > 0.6
    assert "copies of test clips were not looked for" in messages(result, "audio_unchecked")
    assert "No audio is duplicated" not in result._repr_html_()
    assert "SVC(C=3) on a table of 4 features" in result.methods()


def test_without_a_classifier_it_is_the_built_in_probe(clips, tmp_path):
    for features, text in (("acoustic", "acoustic"), (WHISPER, f"probe:{WHISPER}")):
        result = tonebench.evaluate(clips, {"a": Probe(features), "b": text})
        first, second = (rows.filter(like="p_") for _, rows in result.predictions.groupby("system"))
        np.testing.assert_array_equal(first, second)
    assert (tonebench.train(clips, Probe("mfcc"), tmp_path / "saved") / "system.json").exists()
    assert headline(tonebench.evaluate(clips, tmp_path / "saved").scores)["value"].item() == 1


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (EMBEDDINGS.drop(["003", "007"]), "lacks 2 clips: 003, 007"),
        (EMBEDDINGS.reset_index(drop=True), "never matched by position"),
        (EMBEDDINGS.assign(label="sad"), "Drop the columns label"),
        (pd.concat([EMBEDDINGS, EMBEDDINGS[:1]]), "several rows for 000"),
        (EMBEDDINGS.assign(gap=np.nan), "in fold 1: its features are NaN"),
    ],
    ids=range(5),
)
def test_a_faulty_table_of_features_is_refused(table, cause):
    with pytest.raises(InputError, match=cause):
        tonebench.evaluate(LABELS, Probe(table))


def test_a_table_of_features_never_answers_for_degraded_audio(clips):
    probe = Probe(tonebench.features(clips, "acoustic"))
    with pytest.raises(InputError, match="asked for with other audio"):
        run_steps("ladder", corpus=clips, systems=[probe], conditions=["noise:0"])


def test_a_classifier_s_error_names_the_fold():
    with pytest.raises(InputError, match=r"SVC on given features, in fold 1: fit raised .*'C'"):
        tonebench.evaluate(LABELS, Probe(EMBEDDINGS, SVC(C=-1)))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("mfcc", SVC), r"not its class: SVC\(\)"),
        (("mfcc", "svm"), "fit, predict"),
        (("mfccs",), "Did you mean 'mfcc'"),
        ((np.zeros((3, 2)),), "not a ndarray"),
        (("./absent",), "no model folder"),
    ],
)
def test_a_mistake_is_refused_when_the_probe_is_made(arguments, cause):
    with pytest.raises(InputError, match=cause):
        Probe(*arguments)
