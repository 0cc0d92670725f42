"""oruk-bench's files and figures, and the gap that a leaderboard can detect."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

import tonebench
from tests.support import headline, messages, values
from tonebench import InputError
from tonebench.evaluation.comparison import compare_predictions
from tonebench.protocols.leaderboard.scores import rank_systems

Y_TRUE = np.arange(70) % 7
Y_PRED = np.where(np.arange(70) % 3 == 0, (Y_TRUE + 1) % 7, Y_TRUE)
NAMES = np.array(["anger", "happiness", "sadness", "fear", "disgust", "surprise", "neutral"])


@pytest.fixture
def shards(tmp_path):
    table = pd.DataFrame({"audio_flac": b"fLaC\xff", "label": Y_TRUE, "source_id": "studio"})
    table["language"] = ["en"] * 40 + [None] * 30
    (tmp_path / "eval").mkdir()
    for name, rows in {"b": table[25:], "a": table[:25], "empty": table[:0]}.items():
        rows.to_parquet(tmp_path / "eval" / f"{name}.parquet", index=False)
    return tmp_path / "eval"


def write(path, content):
    if path.suffix == ".npz":
        np.savez(path, **content)
    else:
        text = json.dumps(content.tolist()) if path.suffix == ".json" else "\n".join(content)
        path.write_text(text, encoding="utf-8-sig")
    return path


def test_its_worked_example_under_both_sets_of_conventions(tmp_path):
    y_true = np.array(["anger", "anger", "happiness", "neutral", "sadness", "neutral"])
    y_pred = np.array(["angry", "neutral", "joy", "calm", "fear", "neutral"])
    files = [write(tmp_path / "said.txt", y_pred), write(tmp_path / "gold.json", y_true)]
    own = values(tonebench.score(*files, scheme="own"))
    seven = values(tonebench.score(*files, scheme="seven"))
    for scores in (own, seven):
        oruk = [scores[f"oruk_{name}"] for name in ("accuracy", "macro_f1", "weighted_f1")]
        assert oruk == pytest.approx([0.666667, 0.493333, 0.655556], abs=1e-6)
    assert (own["accuracy"], seven["macro_f1"]) == pytest.approx((0.5, 0.616667), abs=1e-6)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.json", Y_PRED),
        ("p.json", NAMES[Y_PRED]),
        ("p.txt", NAMES[Y_PRED]),
        ("p.npz", {"preds": Y_PRED}),
    ],
)
def test_positional_predictions_score_against_shards_and_label_files(shards, name, content):
    predictions = write(shards.parent / name, content)
    both = write(shards.parent / "both.npz", {"preds": Y_PRED, "labels": Y_TRUE})
    for labels in (shards, both, write(shards.parent / "gold.txt", NAMES[Y_TRUE])):
        scores = values(tonebench.score(predictions, labels))
        assert scores["macro_f1"] == pytest.approx(
            metrics.f1_score(Y_TRUE, Y_PRED, average="macro")
        )
    unknown = values(tonebench.score(predictions, shards), "language:unknown")
    assert unknown["oruk_accuracy"] == pytest.approx(np.mean(Y_TRUE[40:] == Y_PRED[40:]))


@settings(max_examples=20)
@given(st.lists(st.tuples(st.integers(0, 6), st.integers(-1, 6)), min_size=2, max_size=30))
def test_its_conventions_are_scikit_learns_defaults_with_failures_as_neutral(
    tmp_path_factory, pairs
):
    y_true, y_pred = np.array([(0, 0), *pairs]).T
    path = write(tmp_path_factory.mktemp("oruk") / "p.npz", {"preds": y_pred, "labels": y_true})
    scores = values(tonebench.score(path, path))
    neutral = np.where(y_pred < 0, 6, y_pred)
    for average in ("macro", "weighted"):
        expected = metrics.f1_score(y_true, neutral, average=average, zero_division=0)
        assert scores[f"oruk_{average}_f1"] == pytest.approx(expected)
    assert (scores["accuracy"], scores["coverage"]) == pytest.approx(
        ((y_true == y_pred).mean(), (y_pred >= 0).mean())
    )


def test_a_subsample_is_scored_on_its_own_clips_and_not_ranked_with_the_full_set(shards):
    chosen = np.arange(69, 0, -2)
    part = write(shards.parent / "part.npz", {"preds": Y_PRED[chosen], "sub_idx": chosen})
    result = tonebench.score(part, shards)
    assert values(result)["accuracy"] == pytest.approx(np.mean(Y_TRUE[chosen] == Y_PRED[chosen]))
    assert "Only the 35 clips" in messages(result, "not_comparable")
    files = [part, write(shards.parent / "full.json", Y_PRED)]
    with pytest.raises(InputError, match="Different clip sets"):
        tonebench.score(files, shards)
    shared = tonebench.score(files, shards, shared_clips=True)
    assert headline(shared.scores)["n"].tolist() == [35, 35]


def test_anything_that_would_shift_the_positions_is_refused(shards):
    with pytest.raises(InputError, match="69 answers and eval has 70 clips"):
        tonebench.score(write(shards.parent / "short.json", Y_PRED[1:]), shards)
    with pytest.raises(InputError, match=r"no such clip\. Those of eval are 0 to 69"):
        tonebench.score(pd.DataFrame({"id": np.arange(1, 71), "prediction": NAMES[Y_PRED]}), shards)
    (shards / "a.parquet").write_bytes(b"PAR1 cut short")
    with pytest.raises(InputError, match=r"a\.parquet is a damaged"):
        tonebench.score(write(shards.parent / "p.json", Y_PRED), shards)


def scored(**accuracies):
    shared = {
        "corpus": "c",
        "metric": "accuracy",
        "low": 0,
        "high": 1,
        "groups": 10,
        "exposure": "",
    }
    return pd.DataFrame({"system": list(accuracies), "value": list(accuracies.values()), **shared})


def test_a_true_gap_of_the_detectable_size_is_found_about_four_times_in_five():
    rng = np.random.default_rng(0)
    groups = np.arange(600) // 60
    y_true = np.array(["a", "b"] * 300)

    def trial(gap):
        tables = []
        for system, skill in {"x": 0.6 + gap, "y": 0.6}.items():
            right = rng.random(600) < skill + rng.normal(0, 0.06, 10)[groups]
            rows = {
                "label": y_true,
                "prediction": np.where(right, y_true, y_true[::-1]),
                "group": groups,
            }
            tables.append(pd.DataFrame({"system": system, "id": range(600), **rows}))
        return compare_predictions(pd.concat(tables)).query("metric == 'accuracy'")

    gaps = [rank_systems(scored(x=0.6, y=0.6), trial(0))["detectable_gap"][0] for _ in range(30)]
    detected = [trial(np.mean(gaps))["significant"].item() for _ in range(150)]
    assert np.mean(detected) == pytest.approx(0.8, abs=0.1)
