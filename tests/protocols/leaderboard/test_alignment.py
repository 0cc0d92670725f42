"""Ranking several systems: the same clips, the same classes, and gaps that the data support."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import tonebench
from tests.support import headline, make_labels, make_predictions, messages, values
from tonebench import InputError

LABELS = make_labels(speakers=12, clips=48)
GOOD = make_predictions(LABELS, skill=2, seed=0)
TWIN = make_predictions(LABELS, skill=2, seed=1)
POOR = make_predictions(LABELS, skill=0.7, seed=2)


def ranks(result):
    return result.ranks.set_index("system")["rank"].to_dict()


def test_systems_that_cannot_be_separated_share_a_rank():
    result = tonebench.score({"poor": POOR, "good": GOOD, "twin": TWIN}, LABELS)
    assert ranks(result) == {"good": 1, "twin": 1, "poor": 3}
    assert sorted(result.ranks["beaten_by"].iloc[2]) == ["good", "twin"]
    assert "1=" in repr(result)


def test_the_ranking_metric_can_be_chosen():
    labels = LABELS.assign(label=LABELS["label"].where(LABELS.index % 5 == 0, "sad"))
    systems = {"fair": make_predictions(labels, 1), "sad": labels.assign(prediction="sad")}
    assert ranks(tonebench.score(systems, labels)) == {"fair": 1, "sad": 2}
    by_accuracy = tonebench.score(systems, labels, rank_by="accuracy")
    assert ranks(by_accuracy) == {"sad": 1, "fair": 2}
    assert "sad is better than fair: +" in by_accuracy.details().html
    with pytest.raises(InputError, match="ranked by one of uar"):
        tonebench.score(systems, labels, rank_by="ece")


def test_a_system_with_fewer_classes_is_scored_on_all_clips_and_on_its_own():
    known = ["angry", "sad"]
    narrow = make_predictions(LABELS, classes=known)
    own = LABELS["label"].isin(known)
    for predictions in (narrow, narrow[["id", "prediction"]]):
        result = tonebench.score(predictions, LABELS)
        assert values(result)["uar"] < 0.5
        expected = metrics.f1_score(
            LABELS["label"][own], narrow["prediction"][own], average="macro"
        )
        assert values(result, "classes:known")["macro_f1"] == pytest.approx(expected)
        assert set(result.scores.query("slice == 'classes:known'")["n"]) == {own.sum()}
        assert "happy, neutral" in messages(result, "fewer_classes")


def test_a_class_with_a_probability_is_known_even_if_it_is_never_the_answer():
    shy = GOOD.assign(prediction=GOOD["prediction"].replace("happy", "sad"))
    assert "classes:known" not in set(tonebench.score(shy, LABELS).scores["slice"])


def test_languages_and_sources_have_their_own_scores():
    german = LABELS.index % 96 < 48
    labels = LABELS.assign(Lang=np.where(german, "German", "French"), dataset=LABELS["speaker"])
    result = tonebench.score(GOOD, labels)
    right = GOOD["prediction"] == LABELS["label"]
    assert values(result, "language:German")["accuracy"] == pytest.approx(right[german].mean())
    assert values(result, "source:s0")["accuracy"] == pytest.approx(right[:48].mean())


def test_exposure_is_declared_by_option_or_column_and_is_never_assumed():
    systems = {"a=1": GOOD, "b": TWIN.assign(exposure="Cross corpus"), "c": POOR}
    for exposure, third in [
        ("a=1=zero-shot", "undeclared"),
        (["a=1=zero-shot", "in-distribution"], "in-distribution"),
    ]:
        found = headline(tonebench.score(systems, LABELS, exposure=exposure).scores)["exposure"]
        assert found.tolist() == ["zero-shot", "cross-corpus", third]
    for exposure, cause in [("d=zero-shot", "systems are: a=1, b, c"), ("zeroshoot", "Did you")]:
        with pytest.raises(InputError, match=cause):
            tonebench.score(systems, LABELS, exposure=exposure)


def test_a_file_about_other_clips_is_scored_but_not_ranked():
    systems = {"good": GOOD, "poor": POOR, "part": TWIN[:144]}
    result = tonebench.score(systems, LABELS)
    assert ranks(result) == {"good": 1, "poor": 2}
    assert "part" not in result.comparisons.to_string()
    assert "144 of the 576" in messages(result, "different_clips")
    shared = tonebench.score(systems, LABELS, shared_clips=True)
    assert set(headline(shared.scores)["n"]) == {144}
    assert len(ranks(shared)) == 3
    assert "432 are not" in messages(shared, "not_comparable")


def test_files_with_no_clip_in_common_get_no_ranks(tmp_path):
    result = tonebench.score({"a": GOOD[:288], "b": GOOD[288:]}, LABELS, out=tmp_path)
    assert result.ranks.empty
    assert "not ranked" in repr(tonebench.reopen(tmp_path))


def test_saved_runs_of_other_clips_or_schemes_are_not_ranked_together(tmp_path):
    tonebench.score({"old": GOOD}, LABELS, subset="speaker=s0|s1", out=tmp_path / "part")
    with pytest.raises(InputError, match="Different clip sets are not ranked together"):
        tonebench.score([tmp_path / "part", TWIN], LABELS)
    tonebench.score(
        {"old": GOOD}, LABELS, scheme="four", exposure="zero-shot", out=tmp_path / "four"
    )
    with pytest.raises(InputError, match="Different schemes are not ranked together"):
        tonebench.score([tmp_path / "four", TWIN], LABELS, scheme="seven")
    both = tonebench.score([tmp_path / "four", TWIN], LABELS, scheme="four")
    assert headline(both.scores)["exposure"].to_dict() == {
        "old": "zero-shot",
        "predictions 2": "undeclared",
    }
    with pytest.raises(InputError, match="Different conditions"):
        tonebench.score([GOOD.assign(condition="noise:10"), TWIN], LABELS)


def test_a_subset_scores_the_test_split_and_notices_its_speakers_in_training():
    labels = LABELS.assign(split=np.where(LABELS.index < 200, "train", "Test"))
    assert "--subset split=test" in messages(tonebench.score(GOOD, labels), "training_clips")
    result = tonebench.score(GOOD[200:], labels, subset={"split": "test"})
    assert (values(result)["coverage"], headline(result.scores)["n"].item()) == (1, 376)
    assert "(s4)" in messages(result, "speaker_overlap")
    with pytest.raises(InputError, match="There are: train, Test"):
        tonebench.score(GOOD, labels, subset="split=dev")


def test_each_corpus_has_a_ranking_of_its_own(tmp_path):
    corpora = {"one": LABELS, "two": LABELS.copy()}
    files = {
        "a@one": GOOD,
        "a@two": POOR,
        "b": pd.concat([POOR.assign(corpus="one"), GOOD.assign(corpus="two")]),
    }
    result = tonebench.score(files, corpora, exposure="a@two=cross-corpus", out=tmp_path)
    assert result.ranks[["corpus", "system", "rank", "exposure"]].to_numpy().tolist() == [
        ["one", "a", 1, "undeclared"],
        ["one", "b", 2, "undeclared"],
        ["two", "b", 1, "undeclared"],
        ["two", "a", 2, "cross-corpus"],
    ]
    assert result.to_latex().count(r"\begin{table}") == 1
    assert r"System & one & two & Mean \\" in result.to_latex()
    again = tonebench.score(tmp_path, corpora)
    pd.testing.assert_frame_equal(again.scores, result.scores)
    with pytest.raises(InputError, match="in more than one of one, two"):
        tonebench.score(GOOD, corpora)


def test_rows_find_their_corpus_by_id_where_ids_differ():
    result = tonebench.score(GOOD, {"one": LABELS[:288], "two": LABELS[288:]})
    assert headline(result.scores, "coverage")["value"].tolist() == [1, 1]
    assert set(result.findings["kind"]) == {"one_model_assumed"}


def test_two_files_of_one_name_are_never_joined_silently(tmp_path):
    for name, table in {"a": GOOD[:288], "b": POOR[288:]}.items():
        (tmp_path / name).mkdir()
        table.to_csv(tmp_path / name / "preds.csv", index=False)
    result = tonebench.score(sorted(tmp_path.glob("*/preds.csv")), LABELS)
    assert "If they are different systems" in messages(result, "files_joined")


def test_a_leak_in_a_saved_run_is_still_reported_when_it_is_scored_again(clips, tmp_path):
    leaky = clips.assign(split=["train", "test"] * 12)
    tonebench.evaluate(leaky, "acoustic", split="column", out=tmp_path / "run")
    result = tonebench.score(tmp_path / "run", clips)
    assert "also in training" in messages(result, "speaker_overlap")
    assert values(result)["coverage"] == 1


def test_a_live_system_scores_as_in_the_holdout_and_ranks_beside_a_file(clips, tmp_path):
    clips.to_csv(tmp_path / "study.csv", index=False)
    clips.assign(prediction="sad").to_csv(tmp_path / "always.csv", index=False)
    files = {"corpus": tmp_path / "study.csv", "predictions": tmp_path / "always.csv"}
    board = tonebench.run("leaderboard", files | {"systems": "acoustic"}, out=tmp_path / "board")
    holdout = tonebench.evaluate(tmp_path / "study.csv", "acoustic", out=tmp_path / "holdout")
    assert ranks(board) == {"acoustic": 1, "always": 2}
    assert "ridge" in board.methods()
    for other in (board, tonebench.score(tmp_path / "holdout", tmp_path / "study.csv")):
        own = other.scores.query("system == 'acoustic' and not metric.str.startswith('oruk')")
        columns = ["metric", "value", "low", "high", "exposure"]
        pd.testing.assert_frame_equal(own[columns].reset_index(drop=True), holdout.scores[columns])
