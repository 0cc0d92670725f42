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

GOLD = np.arange(70) % 7
SAID = np.where(np.arange(70) % 3 == 0, (GOLD + 1) % 7, GOLD)
NAMES = np.array(["anger", "happiness", "sadness", "fear", "disgust", "surprise", "neutral"])


@pytest.fixture
def shards(tmp_path):
    table = pd.DataFrame({"audio_flac": b"fLaC\xff", "label": GOLD, "source_id": "studio"})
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
    gold = np.array(["anger", "anger", "happiness", "neutral", "sadness", "neutral"])
    said = np.array(["angry", "neutral", "joy", "calm", "fear", "neutral"])
    files = write(tmp_path / "said.txt", said), write(tmp_path / "gold.json", gold)
    own, seven = (values(tonebench.score(*files, scheme=name)) for name in ("own", "seven"))
    for found in (own, seven):
        theirs = [found[f"oruk_{name}"] for name in ("accuracy", "macro_f1", "weighted_f1")]
        assert theirs == pytest.approx([0.666667, 0.493333, 0.655556], abs=1e-6)
    assert (own["accuracy"], seven["macro_f1"]) == pytest.approx((0.5, 0.616667), abs=1e-6)


@pytest.mark.parametrize(
    ("name", "content"),
    [("p.json", SAID), ("p.json", NAMES[SAID]), ("p.txt", NAMES[SAID]), ("p.npz", {"preds": SAID})],
)
def test_positional_predictions_score_against_shards_and_label_files(shards, name, content):
    predictions = write(shards.parent / name, content)
    both = write(shards.parent / "both.npz", {"preds": SAID, "labels": GOLD})
    for labels in (shards, both, write(shards.parent / "gold.txt", NAMES[GOLD])):
        found = values(tonebench.score(predictions, labels))
        assert found["macro_f1"] == pytest.approx(metrics.f1_score(GOLD, SAID, average="macro"))
    unknown = values(tonebench.score(predictions, shards), "language:unknown")
    assert unknown["oruk_accuracy"] == pytest.approx(np.mean(GOLD[40:] == SAID[40:]))


@settings(max_examples=20)
@given(st.lists(st.tuples(st.integers(0, 6), st.integers(-1, 6)), min_size=2, max_size=30))
def test_its_conventions_are_scikit_learns_defaults_with_failures_as_neutral(
    tmp_path_factory, pairs
):
    gold, said = np.array([(0, 0), *pairs]).T
    path = write(tmp_path_factory.mktemp("oruk") / "p.npz", {"preds": said, "labels": gold})
    found, neutral = values(tonebench.score(path, path)), np.where(said < 0, 6, said)
    for average in ("macro", "weighted"):
        expected = metrics.f1_score(gold, neutral, average=average, zero_division=0)
        assert found[f"oruk_{average}_f1"] == pytest.approx(expected)
    assert (found["accuracy"], found["coverage"]) == pytest.approx(
        ((gold == said).mean(), (said >= 0).mean())
    )


def test_a_subsample_is_scored_on_its_own_clips_and_not_ranked_with_the_full_set(shards):
    chosen = np.arange(69, 0, -2)
    part = write(shards.parent / "part.npz", {"preds": SAID[chosen], "sub_idx": chosen})
    result = tonebench.score(part, shards)
    assert values(result)["accuracy"] == pytest.approx(np.mean(GOLD[chosen] == SAID[chosen]))
    assert "Only the 35 clips" in messages(result, "not_comparable")
    files = [part, write(shards.parent / "full.json", SAID)]
    with pytest.raises(InputError, match="Different clip sets"):
        tonebench.score(files, shards)
    assert headline(tonebench.score(files, shards, shared_clips=True).scores)["n"].tolist() == [
        35,
        35,
    ]


def test_anything_that_would_shift_the_positions_is_refused(shards):
    with pytest.raises(InputError, match="69 answers and eval has 70 clips"):
        tonebench.score(write(shards.parent / "short.json", SAID[1:]), shards)
    with pytest.raises(InputError, match=r"no such clip\. Those of eval are 0 to 69"):
        tonebench.score(pd.DataFrame({"id": np.arange(1, 71), "prediction": NAMES[SAID]}), shards)
    (shards / "a.parquet").write_bytes(b"PAR1 cut short")
    with pytest.raises(InputError, match=r"a\.parquet is a damaged"):
        tonebench.score(write(shards.parent / "p.json", SAID), shards)
