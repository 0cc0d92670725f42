import pytest

import tonebench
from tests.support import make_labels, make_predictions, messages, values
from tonebench import InputError
from tonebench.corpora.schemes import open_scheme

CLASSES = ["neutral", "calm", "happy", "excited", "bored", "sad"]
LABELS = make_labels(clips=16, classes=CLASSES)
PERFECT = LABELS.assign(prediction=LABELS["label"])


def classes(result):
    return set(result.scores["class"].dropna())


def test_without_a_scheme_nothing_is_merged_or_dropped():
    result = tonebench.score(PERFECT, LABELS)
    assert classes(result) == set(CLASSES)
    assert result.findings["kind"].tolist() == ["one_model_assumed"]


@pytest.mark.parametrize(
    ("scheme", "merge", "dropped"),
    [
        ("seven", "calm into neutral (8)", "bored (16), excited (8)"),
        ("four", "excited into happy (8)", "bored (16), calm (8)"),
    ],
)
def test_a_scheme_reports_what_it_merges_and_drops(scheme, merge, dropped):
    result = tonebench.score(PERFECT, LABELS, scheme=scheme)
    assert classes(result) == {"neutral", "happy", "sad"}
    assert messages(result, "label_merge").count(merge) == 2  # labels and answers
    assert f"{dropped}. That leaves out 24 of 64 clips" in messages(result, "label_drop")
    assert not messages(result, "unmatched_predictions")


def test_perfect_answers_on_some_of_a_schemes_classes_score_1_inside_their_interval():
    labels = make_labels()
    scores = tonebench.score(
        labels.assign(prediction=labels["label"]), labels, scheme="seven"
    ).scores
    f1 = scores.query("metric == 'macro_f1'").iloc[0]
    assert 0.85 < f1["low"] < f1["value"] == f1["high"] == 1


def test_merged_classes_add_their_probabilities_and_a_dropped_one_stays_wrong():
    predictions = make_predictions(LABELS, classes=CLASSES)
    rows = tonebench.score(predictions, LABELS, scheme="seven").predictions.set_index("id")
    inputs = predictions.set_index("id").loc[rows.index]
    assert rows["p_neutral"].tolist() == (inputs["p_neutral"] + inputs["p_calm"]).tolist()
    assert rows["prediction"].tolist() == inputs["prediction"].replace("calm", "neutral").tolist()
    assert "bored" in set(rows["prediction"])


def test_a_file_extends_or_replaces_a_scheme(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text("extends: seven\nclasses:\n  Joy: [excited]\n  bored:\ndrop: [neutral]\n")
    assert classes(tonebench.score(PERFECT, LABELS, scheme=path)) == {"happy", "bored", "sad"}
    path.write_text('{"classes": {"high": ["happy", "EXC"], "low": "sad, bored"}}')
    result = tonebench.score(PERFECT, LABELS, scheme=path)
    assert (classes(result), values(result)["uar"]) == ({"high", "low"}, 1)
    assert values(tonebench.score(result.predictions, LABELS, scheme=path))["uar"] == 1
    kept = tonebench.score(PERFECT, LABELS, scheme={"extends": "own", "drop": "bored"})
    assert classes(kept) == set(CLASSES) - {"bored"}


def test_each_known_corpus_is_a_scheme():
    listed = tonebench.available("schemes").set_index("name")["description"]
    assert "neutral + calm" in listed["seven"]
    sizes = [len(open_scheme(name).classes()) for name in ("RAVDESS", "emo-db", "crema-d")]
    assert sizes == [8, 7, 6]


@pytest.mark.parametrize(
    ("scheme", "cause"),
    [
        ("sevn", "Did you mean 'seven'"),
        ({"clases": ["sad"]}, "Did you mean 'classes'"),
        ({"classes": {"a": ["sad"], "b": ["Sadness"]}}, "in two places"),
        ({"classes": {"a": {"b": "c"}}}, "where a list of classes belongs"),
        ({"extends": "nine"}, "must extend one of"),
        ({"drop": ["sad"]}, "extends: own"),
        ({"classes": ["smug"]}, "keeps none of the classes"),
    ],
)
def test_a_faulty_scheme_is_refused(scheme, cause):
    with pytest.raises(InputError, match=cause):
        tonebench.score(PERFECT, LABELS, scheme=scheme)


@pytest.mark.parametrize(
    "scheme",
    [
        {"classes": ["hapy", "sad", "neutral"]},
        {"extends": "own", "drop": ["nuetral"]},
        {"extends": "seven", "classes": {"happy": ["exited"]}},
    ],
)
def test_a_misspelt_class_is_refused(scheme):
    with pytest.raises(InputError, match=r"no class of .* Did you mean"):
        tonebench.score(PERFECT, LABELS, scheme=scheme)


@pytest.mark.parametrize(
    "classes", [{"sda": [], "happy": []}, {"hapy": ["excited"], "sad": []}, {"sad": ["glum"]}]
)
def test_any_other_name_that_matches_nothing_is_flagged(classes):
    result = tonebench.score(PERFECT, LABELS, scheme={"classes": classes | {"calm": []}})
    assert "no clip has as its label" in messages(result, "scheme_unmatched")


def test_new_classes_and_absent_emotions_are_no_misspellings():
    scheme = {"extends": "own", "classes": {"unhappy": ["sad", "angry"], "fearful": []}}
    result = tonebench.score(PERFECT, LABELS, scheme=scheme)
    assert "unhappy" in classes(result)
    assert not messages(result, "scheme_unmatched")


def test_a_class_without_a_name_is_refused():
    with pytest.raises(InputError, match="empty or null"):
        open_scheme({"classes": {"null": ["calm"], "sad": []}})
