"""Predictions and labels as other tools write them score as the plain tables do."""

import json

import numpy as np
import pandas as pd
import pytest

import tonebench
from tests.support import CLASSES, make_labels, make_predictions, messages, values
from tonebench import InputError

LABELS = make_labels()
ANSWERS = make_predictions(LABELS)
SHARES = ANSWERS.filter(like="p_").set_axis(CLASSES, axis="columns")
PLAIN = ANSWERS[["id", "prediction"]]
UAR = pytest.approx((PLAIN["prediction"] == LABELS["label"]).groupby(LABELS["label"]).mean().mean())


def uar(predictions, labels=LABELS, **options):
    return values(tonebench.score(predictions, labels, **options))["uar"]


def rewritten(table, column, names):
    return table.assign(**{column: table[column].map(names)})


# Replies


@pytest.mark.parametrize(
    "wording",
    [
        "Judging by the pitch, this person comes across as {}.",
        "**Emotion:** {}",
        'The words are "I am so happy and sad", but the delivery is {}.',
        "<think>Angry? Sad?</think> I would call it {}.",
        '{{"emotion": "{}"}}',
        "<|de|><|{}|><|Speech|><|woitn|>not happy, angry",
    ],
)
def test_a_reply_counts_as_the_class_that_it_asserts(wording):
    assert uar(rewritten(PLAIN, "prediction", wording.format)) == UAR


@pytest.mark.parametrize(
    "reply",
    [
        "It is either angry or sad.",
        "The voice is not angry.",
        "I cannot say whether it is angry.",
        "<|en|><|EMO_UNKNOWN|><|Speech|>I am angry",
    ],
)
def test_any_other_reply_is_unparsed_and_counted(reply):
    result = tonebench.score(PLAIN.assign(prediction=[reply, *PLAIN["prediction"][1:]]), LABELS)
    assert result.predictions["status"].tolist()[:2] == ["unparsed", "ok"]
    assert "1 assert none" in messages(result, "replies_parsed")


def test_a_transcript_is_no_answer():
    with pytest.raises(InputError, match="no 'prediction' column"):
        uar(PLAIN[["id"]].assign(text="I am very happy today"))


# Mismatches


def test_predictions_for_one_split_are_scored_on_it_unless_more_is_asked_for():
    labels = LABELS.assign(split=np.where(LABELS["speaker"] == "s3", "test", "train"))
    result = tonebench.score(PLAIN[36:], labels)
    assert values(result)["uar"] == uar(PLAIN[36:], LABELS[36:])
    assert "--subset 'split=test|train'" in messages(result, "untested_clips")
    assert (
        values(tonebench.score(PLAIN[36:], labels, subset="split=test|train"))["coverage"] == 0.25
    )


def test_predictions_for_few_clips_have_no_score():
    with pytest.raises(InputError, match=r"only 12 of the 48.*--shared-clips"):
        uar(PLAIN[36:])


def test_nor_have_classes_of_which_only_one_is_shared():
    swedish = {"angry": "ilska", "happy": "glädje", "sad": "sorg", "neutral": "neutral"}
    labels = rewritten(LABELS, "label", swedish)
    with pytest.raises(InputError, match=r"They share neutral.*--legend"):
        uar(PLAIN, labels)
    assert uar(PLAIN, labels, legend="ilska=angry,glädje=happy,sorg=sad") == UAR


@pytest.mark.parametrize("mark", ["xxx", "X", "no agreement"])
def test_no_agreement_is_no_class_and_other_is_one(mark):
    labels = LABELS.assign(label=[mark, mark, "other", *LABELS["label"][3:]])
    result = tonebench.score(PLAIN, labels)
    assert result.scores.query("metric == 'uar'")["n"].iloc[0] == 46
    assert set(result.scores["class"].dropna()) == {*CLASSES, "other"}
    assert f"--legend {mark}=CLASS" in messages(result, "labels_read")
    kept = tonebench.score(PLAIN, labels, legend={mark: "mixed"})
    assert "mixed" in set(kept.scores["class"])


# Structured cells


def records(row):
    return [{"score": score, "label": label} for label, score in row.items()]


@pytest.mark.parametrize(
    ("write", "legend"),
    [
        (records, None),
        (lambda row: repr(records(row)), None),
        (lambda row: json.dumps([records(row)]), None),
        (lambda row: repr(list(row.items())), None),
        (lambda row: repr({name: np.float64(share) for name, share in row.items()}), None),
        (lambda row: list(row.values()), CLASSES),
        (lambda row: str(np.array(list(row.values()))), CLASSES),
        (lambda row: ", ".join(map(str, row.values())), CLASSES),
        (lambda row: f"tensor({list(row.values())}, device='cuda:0')", CLASSES),
    ],
)
def test_scores_in_one_cell_are_those_of_a_column_each(write, legend):
    cells = [write(row) for row in SHARES.to_dict("records")]
    result = tonebench.score(PLAIN.assign(prediction=cells), LABELS, legend=legend)
    expected = values(tonebench.score(ANSWERS, LABELS))
    assert values(result)["uar"] == UAR
    assert values(result)["log_loss"] == pytest.approx(expected["log_loss"])


def test_a_list_of_labels_names_the_scores_beside_it_in_each_row_s_order(tmp_path):
    rows = []
    for clip, (_, shares) in zip(PLAIN["id"], SHARES.iterrows(), strict=True):
        ordered = shares.sort_values()
        rows.append({"key": clip, "labels": list(ordered.index), "scores": ordered.tolist()})
    (tmp_path / "out.json").write_text(json.dumps(rows))
    assert uar(tmp_path / "out.json") == UAR


def test_a_vector_needs_a_legend():
    with pytest.raises(InputError, match="legend"):
        uar(PLAIN.assign(prediction=SHARES.to_numpy().tolist()))


def test_a_row_for_each_rater_gives_votes():
    agreeing = [LABELS.assign(rater=name, seconds=name) for name in "ab"]
    long = pd.concat([*agreeing, LABELS.assign(rater="c", seconds="c", label="sad")])
    result = tonebench.score(ANSWERS, long)
    wide = LABELS.assign(rater1=LABELS["label"], rater2=LABELS["label"], rater3="sad")
    assert values(result) == pytest.approx(values(tonebench.score(ANSWERS, wide)))
    with pytest.raises(InputError, match="one rater gives this clip different labels"):
        uar(PLAIN, pd.concat([long, LABELS.assign(rater="a", label="sad")]))


# Identity in several columns

FILES = LABELS["speaker"] + ".wav"
STARTS = pd.Series(np.arange(48) % 12 * 2.3451)
SEGMENTS = LABELS[["speaker", "label"]].assign(file=FILES, start=STARTS, end=STARTS + 1.5)


@pytest.mark.parametrize(
    "identity",
    [
        {"path": "/data/" + FILES, "start": STARTS.round(2), "end": (STARTS + 1.5).round(2)},
        {"audio_filepath": FILES, "offset": STARTS, "duration": 1.5},
        {"recording": LABELS["speaker"], "onset": STARTS, "offset": STARTS + 1.5},
        {"file": FILES, "start_ms": (STARTS * 1000).round(), "end_ms": STARTS * 1000 + 1500},
        {
            "file": FILES,
            "start": pd.to_timedelta(STARTS, "s").astype(str),
            "end": pd.to_timedelta(STARTS + 1.5, "s").astype(str),
        },
    ],
)
def test_a_file_and_its_times_name_a_clip(identity):
    predictions = PLAIN[["prediction"]].assign(**identity).sample(frac=1, random_state=0)
    assert uar(predictions, SEGMENTS) == UAR


def test_other_stretches_of_the_same_files_are_refused():
    shifted = PLAIN[["prediction"]].assign(file=FILES, start=STARTS + 0.3, end=STARTS + 1.5)
    with pytest.raises(InputError, match=r"within 0\.02 s"):
        uar(shifted, SEGMENTS)


@pytest.mark.parametrize("name", ["dia{}_utt{}.mp4", "{}_{}", None])
def test_a_dialogue_and_its_turn_name_a_clip(name):
    turns = pd.DataFrame({"Dialogue_ID": np.arange(48) // 12, "Utterance_ID": np.arange(48) % 12})
    predictions = turns.join(PLAIN["prediction"])
    if name:
        predictions = PLAIN.assign(id=[name.format(*turn) for turn in turns.to_numpy()])
    assert uar(predictions[::-1], turns.join(LABELS[["speaker", "label"]])) == UAR


# Several files


def write_parts(folder, pattern, table=PLAIN):
    paths = [folder / pattern.format(number) for number in range(4)]
    for number, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        table[12 * number : 12 * number + 12].to_csv(path, index=False)
    return paths


@pytest.mark.parametrize(
    ("pattern", "folds"), [("w2v2_fold{}.csv", 4), ("Session{}/out.csv", 4), ("shard{}.csv", 0)]
)
def test_files_that_answer_different_clips_are_one_system(tmp_path, pattern, folds):
    result = tonebench.score(write_parts(tmp_path, pattern), LABELS)
    assert result.scores["system"].nunique() == 1
    assert values(result)["uar"] == UAR
    assert result.predictions.reindex(columns=["fold"])["fold"].nunique() == folds
    assert "NAME=FILE" in messages(result, "files_joined")


def test_two_runs_folds_are_two_systems(tmp_path):
    other = make_predictions(LABELS, seed=1)
    paths = write_parts(tmp_path, "fold{}_seed1.csv") + write_parts(
        tmp_path, "fold{}_seed2.csv", other
    )
    result = tonebench.score(paths, LABELS)
    assert sorted(result.ranks["system"]) == ["fold*_seed1", "fold*_seed2"]
    assert values(result, system="fold*_seed1")["uar"] == UAR


def test_named_files_stay_apart_and_namesakes_are_named_after_their_folders(tmp_path):
    named = tonebench.score(dict(zip("abcd", write_parts(tmp_path, "{}.csv"), strict=True)), LABELS)
    assert named.scores["system"].nunique() == 4
    paths = [tmp_path / run / "test" / "out.csv" for run in ("first", "second")]
    for path in paths:
        path.parent.mkdir(parents=True)
        PLAIN.to_csv(path, index=False)
    assert sorted(tonebench.score(paths, LABELS).ranks["system"]) == ["first", "second"]


# Names and notations


@pytest.mark.parametrize(
    "names",
    [
        ["Wut", "Freude", "Neutral", "Trauer"],
        ["colere", "JOIE", "neutre", "tristesse"],
        ["愤怒", "高兴", "中性", "悲伤"],
        ["1 - angry", "2 - happy", "3 - neutral", "4 - sad"],
        ["anger (1)", "joy (2)", "neutral (3)", "sadness (4)"],
    ],
)
def test_either_side_may_write_the_classes_in_another_way(names):
    names = dict(zip(CLASSES, names, strict=True))
    result = tonebench.score(PLAIN, rewritten(LABELS, "label", names))
    assert values(result)["uar"] == UAR
    assert names["angry"] in messages(result, "classes_matched")
    assert uar(rewritten(PLAIN, "prediction", names)) == UAR
    assert uar(PLAIN, rewritten(LABELS, "label", names), scheme="four") == UAR


def test_two_classes_with_one_translation_are_never_merged():
    labels = LABELS.assign(label=["Ärger", *LABELS["label"][1:].replace("angry", "Wut")])
    result = tonebench.score(PLAIN, labels)
    assert {"Ärger", "Wut"} <= set(result.scores["class"])
    assert "'angry'" in messages(result, "unknown_class")


def test_sex_is_scored_only_if_both_sides_give_it():
    sex = LABELS["speaker"].map({"s0": "female_", "s1": "female_", "s2": "male_", "s3": "male_"})
    labels = LABELS.assign(label=sex + LABELS["label"])
    predictions = PLAIN.assign(prediction=sex + PLAIN["prediction"])
    assert uar(PLAIN, labels) == UAR
    assert uar(predictions) == UAR
    assert tonebench.score(predictions, labels).scores["class"].nunique() == 8


def test_any_other_prefix_is_part_of_the_class():
    with pytest.raises(InputError, match="They share none"):
        uar(PLAIN, LABELS.assign(label="very_" + LABELS["label"]))


def test_letters_are_read_as_the_corpus_that_the_ids_name_uses_them():
    ids = "MSP-PODCAST_0001_0" + LABELS["id"]
    letters = PLAIN.assign(prediction=PLAIN["prediction"].str[0].str.upper())
    assert uar(letters.assign(id=ids), LABELS.assign(id=ids)) == UAR
    with pytest.raises(InputError, match="--legend"):
        uar(letters)


def test_a_few_empty_speakers_are_unknown_and_merged_cells_are_refused():
    few = LABELS.assign(speaker=LABELS["speaker"].mask(LABELS.index < 2))
    assert "2 of 48" in messages(tonebench.score(PLAIN, few), "speakers_partly_unknown")
    with pytest.raises(InputError, match="no speaker"):
        uar(PLAIN, LABELS.assign(speaker=LABELS["speaker"].mask(LABELS["speaker"].duplicated())))
