import pandas as pd
import pytest
from sklearn import metrics

import tonebench
from tests.support import FIXTURES, messages, open_offline, run_steps
from tonebench.about import DEMO
from tonebench.report.lookup import ScoreLookup

FIXTURE = FIXTURES / "deepdialogue-format-1"


@pytest.fixture(scope="module")
def skewed():
    clips = tonebench.load("demo").clips
    return clips[(clips["label"] == "neutral") | clips["id"].str.contains("[123]$")]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return tmp_path_factory.mktemp("best")


@pytest.fixture(scope="module")
def result(skewed, saved):
    systems = {"always": lambda _: "sad", "acoustic": "acoustic"}
    options = {"target": DEMO / "demo-phone", "probe": "acoustic", "per_class": 30, "save": saved}
    return run_steps("deepdialogue", corpus=skewed, systems=systems, **options)


def rows_of(result, **key):
    rows = result.predictions.fillna({"trained_on": ""})
    key = {"system": "acoustic", "corpus": "table", "trained_on": ""} | key
    return rows[(rows[list(key)] == pd.Series(key)).all(axis="columns")]


def test_only_the_best_on_validation_goes_on_and_keys_are_unique(result):
    scores = result.scores
    assert set(scores["system"][scores["corpus"] == "demo-phone"]) == {"acoustic"}
    assert not scores.duplicated(list(tonebench.records.KEY)).any()
    validated = ScoreLookup(result._record).score("acoustic", "accuracy", slice="split:validation")
    assert (validated.groups, rows_of(result)["group"].nunique()) == (1, 2)
    assert "slice" not in result.predictions


def test_reweighted_scores_are_scikit_learn_s_with_sample_weights(result, skewed):
    rows, found = rows_of(result), ScoreLookup(result._record)
    weights = rows["label"].map(skewed["label"].value_counts() / rows["label"].value_counts())
    pair = (rows["label"], rows["prediction"])
    accuracy, f1 = (
        found.score("acoustic", m, slice="balance:natural") for m in ("accuracy", "macro_f1")
    )
    assert accuracy.value == pytest.approx(metrics.accuracy_score(*pair, sample_weight=weights))
    assert f1.value == pytest.approx(
        metrics.f1_score(*pair, sample_weight=weights, average="macro")
    )
    assert accuracy.value != pytest.approx(found.score("acoustic", "accuracy").value)
    assert found.score("always", "macro_f1").value == pytest.approx(0.4 / 4, abs=0.02)


def test_the_saved_system_gives_the_transfer_and_each_class_has_its_gap(result, saved):
    away = rows_of(result, corpus="demo-phone", trained_on="table").set_index("id")
    alone = tonebench.evaluate(DEMO / "demo-phone", saved).predictions.set_index("id")
    shared = alone[["p_angry", "p_happy", "p_neutral"]].idxmax(axis="columns").str[2:]
    assert away["prediction"].to_dict() == shared.to_dict()
    found = ScoreLookup(result._record)
    gap = found.gap(
        "acoustic", "recall", "corpus", corpus="demo-phone", trained_on="table", label="happy"
    )
    at_home = found.score("acoustic", "recall", slice="classes:demo-phone", label="happy")
    recall = (away["prediction"][away["label"] == "happy"] == "happy").mean()
    assert gap.difference == pytest.approx(recall - at_home.value)


@pytest.mark.parametrize("width", [1280, 390])
def test_the_page_marks_the_published_figures_as_not_comparable(result, browser, tmp_path, width):
    page = open_offline(browser, result.save(tmp_path / "run") / "report.html", width)
    assert "in place of DeepDialogue" in page.inner_text(".banner")
    assert page.locator("tr", has_text="56.6").last.inner_text().split()[-1] == "no"
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert repr(tonebench.reopen(tmp_path / "run")) == repr(result)


def test_a_run_stored_in_format_1_opens_whole():
    assert tonebench.reopen(FIXTURE).details().html.count('id="panel-') == 7


def test_a_probe_trained_on_crema_d_carries_over_to_ravdess(real_corpus, int8):
    result = run_steps(
        "deepdialogue",
        corpus=real_corpus("crema-d"),
        target=real_corpus("ravdess"),
        systems="probe:openai/whisper-tiny",
        per_class=200,
    )
    key = {"corpus": "ravdess", "trained_on": "crema-d"}
    found = ScoreLookup(result._record)
    assert found.score("probe:openai/whisper-tiny", "uar", **key).low > 2 / 6
    assert found.score("probe:openai/whisper-tiny", "uar", slice="intensity:normal", **key).n == 576
    assert "6 of RAVDESS's 8 classes" in messages(result, "not_comparable")
