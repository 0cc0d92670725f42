"""One system's predictions, saved in many ways, score alike or are refused with the reason."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import tonebench
from tests.support import CLASSES, make_labels, make_predictions, messages, values
from tonebench import InputError

LABELS = make_labels()
CLEAN = make_predictions(LABELS)
SHARES = CLEAN.filter(like="p_")
BARE = CLEAN[["id", "prediction"]]
NUMBERS = BARE.assign(prediction=BARE["prediction"].map(CLASSES.index))
EXPECTED = values(tonebench.score(CLEAN, LABELS))
HARD = ("accuracy", "uar", "macro_f1", "coverage")


def score(tmp_path, content, labels=LABELS, **options):
    if isinstance(content, str | bytes):
        path = tmp_path / "mine.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        content = path
    return tonebench.score(content, labels, **options)


def renamed(form):
    return CLEAN.rename(columns={f"p_{name}": form.format(name) for name in CLASSES})


def european():
    aliases = {"angry": "Anger", "happy": " JOY", "neutral": "Neutral ", "sad": "SAD"}
    table = pd.DataFrame(
        {
            "File": "D:\\audio\\" + CLEAN["id"] + ".wav",
            "Predicted": CLEAN["prediction"].map(aliases),
        }
    ).join(renamed("{}")[CLASSES[::-1]].rename(columns=str.title))
    rows = table.sample(frac=1, random_state=0).to_csv(index=False, sep=";", decimal=",")
    return f"Prédictions;;;;;\n;;;;;\n{rows}".replace("\n", "\r\n").encode("cp1252")


def nested():
    rows = zip(CLEAN["id"], renamed("{}")[CLASSES].to_dict("records"), strict=True)
    return "\n".join(json.dumps({"id": clip, "probabilities": shares}) for clip, shares in rows)


WITH_PROBABILITIES = {
    "European Excel": european(),
    "only probabilities": CLEAN.drop(columns="prediction"),
    "percent": CLEAN.assign(**100 * SHARES),
    "percent signs": CLEAN.assign(**(100 * SHARES).astype(str) + " %"),
    "prob_": renamed("prob_{}"),
    "suffixes": renamed("{}_score"),
    "brackets": renamed("P({})"),
    "logits beside": CLEAN.join(np.log(SHARES).rename(columns=lambda name: "logit" + name[1:])),
    "summaries beside": CLEAN.assign(p_max=SHARES.max(axis="columns"), duration=0.5),
    "the truth beside": CLEAN.assign(label=LABELS["label"]),
    "the truth as label": CLEAN.drop(columns="prediction").assign(label=LABELS["label"]),
    "the answer as label": CLEAN.rename(columns={"prediction": "label"}),
    "ids as the index": CLEAN.set_index("id").rename_axis(None),
    "an index written out": CLEAN.to_csv(),
    "zeros lost": CLEAN.assign(id=CLEAN["id"].astype(int)),
    "a row twice": pd.concat([CLEAN, CLEAN[:1]]),
    "Parquet": CLEAN.set_index("id").to_parquet(),
    "nested JSON": nested(),
    **{
        f"pandas {orient}": CLEAN.to_json(orient=orient, double_precision=15)
        for orient in ("columns", "records", "split", "table", "index")
    },
    "keyed JSON": CLEAN.set_index("id").to_json(orient="index", double_precision=15),
}
WITHOUT = {
    "Unicode text": BARE.set_axis(["ID", "Emotion"], axis=1)
    .to_csv(sep="\t", index=False)
    .upper()
    .encode("utf-16"),
    "no header": BARE.to_csv(index=False, header=False),
    "Kaldi": BARE.to_csv(index=False, header=False, sep=" "),
    "spaces": BARE.to_csv(index=False, sep=" "),
    "a mapping": json.dumps(dict(BARE.to_numpy())),
    "a wrapped mapping": json.dumps({"model": "x", "predictions": dict(BARE.to_numpy())}),
    "a Series": BARE.set_index("id")["prediction"],
    "tags": BARE.assign(prediction="<|" + BARE["prediction"].str.upper() + "|>"),
    "lists of one": BARE.assign(prediction=BARE["prediction"].map(lambda label: [label])),
    "one column of ones each": BARE[["id"]].join(pd.get_dummies(BARE["prediction"])),
    "logits": CLEAN[["id"]].join(np.log(SHARES)),
}


def test_the_figures_are_scikit_learns():
    y_true = LABELS["label"]
    y_pred = CLEAN["prediction"]
    assert [EXPECTED[name] for name in (*HARD, "log_loss")] == pytest.approx(
        [
            metrics.accuracy_score(y_true, y_pred),
            metrics.balanced_accuracy_score(y_true, y_pred),
            metrics.f1_score(y_true, y_pred, average="macro"),
            1,
            metrics.log_loss(y_true, SHARES),
        ]
    )


@pytest.mark.parametrize("form", WITH_PROBABILITIES)
def test_probabilities_saved_in_any_way_score_alike(tmp_path, form):
    assert values(score(tmp_path, WITH_PROBABILITIES[form])) == pytest.approx(EXPECTED)


@pytest.mark.parametrize("form", WITHOUT)
def test_answers_saved_in_any_way_score_alike(tmp_path, form):
    found = values(score(tmp_path, WITHOUT[form]))
    assert [found[name] for name in HARD] == [EXPECTED[name] for name in HARD]


@pytest.mark.parametrize(
    ("content", "legend"),
    [
        (NUMBERS, "angry,happy,neutral,sad"),
        (
            NUMBERS.assign(prediction=NUMBERS["prediction"] + 1.0).to_csv(),
            "1=ang,2=hap,3=neu,4=sad",
        ),
        (NUMBERS.assign(prediction="LABEL_" + NUMBERS["prediction"].astype(str)), CLASSES),
        (BARE.assign(prediction=BARE["prediction"].str[0]), {name[0]: name for name in CLASSES}),
        (CLEAN[["id"]].join(SHARES.set_axis(range(4), axis=1)), dict(enumerate(CLASSES))),
    ],
    ids=range(5),
)
def test_numbers_and_codes_need_a_legend(tmp_path, content, legend):
    with pytest.raises(InputError, match="--legend"):
        score(tmp_path, content)
    result = score(tmp_path, content, legend=legend)
    assert values(result)["macro_f1"] == EXPECTED["macro_f1"]
    assert not messages(result, "legend_doubtful")


def test_numbers_on_both_sides_match_unless_one_counts_from_1():
    labels = LABELS.assign(label=LABELS["label"].map(CLASSES.index))
    assert values(tonebench.score(NUMBERS, labels))["uar"] == EXPECTED["uar"]
    assert values(tonebench.score(BARE, labels, legend=CLASSES))["uar"] == EXPECTED["uar"]
    with pytest.raises(InputError, match="count from 0 and the other from 1"):
        tonebench.score(NUMBERS, labels.assign(label=labels["label"] + 1))


def test_a_legend_in_the_wrong_order_is_noticed():
    result = tonebench.score(NUMBERS, LABELS, legend=CLASSES[::-1])
    assert "sad meant angry" in messages(result, "legend_doubtful")


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (BARE.to_csv(index=False) + "003,bored\n", {}, r"rows 5, 50: clip '003' .* different"),
        (BARE.to_csv(index=False) + "003.wav,bored\n", {}, "rows 5, 50"),
        (BARE.assign(id="x" + BARE["id"]), {}, "holds 'x000', 'x001', and the clips are called"),
        (BARE[["prediction"]], {}, "no 'id' or 'path' column"),
        (json.dumps(list(BARE["prediction"])), {}, "by position only if neither"),
        (BARE.rename(columns={"prediction": "mine"}), {}, "--column prediction=NAME"),
        (BARE.rename(columns={"prediction": "pred"}).assign(y_pred="sad"), {}, "could be the"),
        (CLEAN.drop(columns="prediction").assign(label="sad"), {}, "answers or true labels"),
        (BARE.assign(path=BARE["id"].to_numpy()[::-1]), {}, "those of different clips"),
        (CLEAN.assign(p_anger=0), {}, "two columns for one class"),
        (CLEAN.assign(p_sad="high"), {}, "'high' under p_sad is no number"),
        (BARE.assign(prediction=""), {}, "holds no answer"),
        (BARE, {"columns": "prediction=Mine"}, "No prediction file has a column 'Mine'"),
        (BARE, {"columns": "predicton=x"}, "Did you mean 'prediction'"),
        (NUMBERS, {"legend": "angry,happy,sad"}, "class 3, which the legend"),
        (LABELS.assign(mine=BARE["prediction"]), {}, "'label', 'mine' could hold the answers"),
        (BARE[["prediction"]].to_csv(), {}, "no 'id' or 'path' column"),
        (BARE, {"legend": "calm=neutral"}, "use a scheme"),
        (NUMBERS, {"legend": "angry,sad,sad,happy"}, "use a scheme"),
    ],
    ids=range(19),
)
def test_an_ambiguous_file_is_refused_with_the_reason(tmp_path, content, options, cause):
    with pytest.raises(InputError, match=cause):
        score(tmp_path, content, **options)


def test_systems_may_be_columns_of_one_table_or_sheets_of_one_workbook(tmp_path):
    wide = LABELS.assign(a=BARE["prediction"], b="sad")
    book = tmp_path / "study.xlsx"
    with pd.ExcelWriter(book) as sheets:
        for name, table in {"a": CLEAN, "b": BARE.assign(prediction="sad"), "gold": LABELS}.items():
            table.to_excel(sheets, sheet_name=name, index=False)
    for result in (
        tonebench.score(wide, wide, columns=["prediction=a,b"]),
        tonebench.score([f"{book}#a", f"{book}#b"], f"{book}#gold"),
    ):
        assert result.ranks[["system", "value"]].to_numpy().tolist() == [
            ["a", EXPECTED["uar"]],
            ["b", 0.25],
        ]
    with pytest.raises(InputError, match=r"Name one, as in study\.xlsx#a"):
        tonebench.score(book, LABELS)


@pytest.mark.parametrize(
    ("start", "cause"), [("I heard ", "No reply under"), ("x", "240 different labels, and the")]
)
def test_text_that_names_no_class_is_refused(start, cause):
    labels = make_labels(clips=60)
    with pytest.raises(InputError, match=cause):
        tonebench.score(labels.assign(prediction=start + labels["id"]), labels)


def test_columns_can_be_named_on_both_sides():
    odd = BARE.set_axis(["Take", "Mine"], axis=1).assign(id="x", prediction="sad")
    labels = LABELS.set_axis(["Take", "Who", "Felt"], axis=1).assign(label="other")
    named = {
        "columns": "id=take,prediction=Mine",
        "corpus_columns": "id=Take,speaker=Who,label=Felt",
    }
    found = tonebench.score(odd, labels, **named).scores
    pd.testing.assert_frame_equal(found, tonebench.score(BARE, LABELS).scores)


@pytest.mark.parametrize("how", ["left out", "empty", "failed"])
def test_a_missing_answer_is_wrong_and_counted(how):
    gone = CLEAN.index < 12
    predictions = {
        "left out": CLEAN[~gone],
        "empty": CLEAN.assign(**CLEAN.drop(columns="id").where(pd.Series(~gone), axis=0)),
        "failed": CLEAN.assign(status=np.where(gone, "Error", "done")),
    }
    result = tonebench.score(predictions[how], LABELS)
    y_pred = CLEAN["prediction"].where(~gone, "nothing")
    expected = metrics.f1_score(LABELS["label"], y_pred, labels=CLASSES, average="macro")
    assert (values(result)["macro_f1"], values(result)["coverage"]) == pytest.approx(
        (expected, 0.75)
    )
    warnings = result.findings.query("severity != 'info'")
    assert warnings["clips"].tolist() == [list(LABELS["id"][gone])]
    assert result.scores.query("metric == 'brier'")["n"].item() == 36


def test_a_class_that_no_clip_has_is_wrong_and_joins_no_average():
    y_pred = CLEAN["prediction"].where(CLEAN.index > 3, "calm")
    result = tonebench.score(BARE.assign(prediction=y_pred), LABELS)
    expected = metrics.f1_score(LABELS["label"], y_pred, labels=CLASSES, average="macro")
    assert values(result)["macro_f1"] == pytest.approx(expected)
    assert "'calm' (4)" in messages(result, "unknown_class")
    assert "seven would merge calm into neutral" in messages(result, "unknown_class")


def test_an_unfamiliar_class_that_completes_the_probabilities_can_win():
    shares = renamed("{}")[CLASSES] * 0.25
    result = tonebench.score(CLEAN[["id"]].join(shares).assign(other=0.75), LABELS)
    assert set(result.predictions["prediction"]) == {"other"}


def test_a_row_that_lost_a_probability_is_not_guessed():
    damaged = CLEAN.drop(columns="prediction")
    damaged.loc[0, "p_" + CLEAN["prediction"][0]] = np.nan
    result = tonebench.score(damaged, LABELS)
    assert result.predictions["status"].tolist() == ["missing"] + ["ok"] * 47
    assert "log_loss" in values(result)


def test_logits_get_no_calibration_and_a_lone_confidence_gets_only_ece():
    logits = tonebench.score(WITHOUT["logits"], LABELS)
    assert "ece" not in values(logits)
    assert messages(logits, "not_probabilities")
    sure = values(tonebench.score(BARE.assign(Score=SHARES.max(axis="columns")), LABELS))
    assert (sure["ece"], "brier" in sure) == (pytest.approx(EXPECTED["ece"]), False)


def test_signs_of_a_wrong_file_are_reported():
    def reported(predictions, kind):
        return messages(tonebench.score(predictions, LABELS), kind)

    assert reported(LABELS, "same_as_labels")
    assert "48 of 48" in reported(CLEAN.assign(y_true="bored"), "labels_differ")
    assert not reported(CLEAN.assign(y_true=LABELS["label"].str.upper()), "labels_differ")
    assert reported(CLEAN.assign(prediction="sad"), "answers_and_scores")
    assert "'999'" in reported(
        pd.concat([BARE, BARE[:1].assign(id="999")]), "unmatched_predictions"
    )
    assert "4 of 4 speakers" in reported(BARE.assign(fold=BARE.index % 5), "speaker_overlap")
    assert not reported(BARE.assign(fold=LABELS["speaker"]), "speaker_overlap")


def test_ids_and_classes_that_look_like_values_stay_text(tmp_path):
    words = ["NA", "None", "1e5", "100000"]
    table = pd.DataFrame({"id": words, "label": words, "prediction": words})
    table.to_csv(tmp_path / "both.csv", index=False)
    result = tonebench.score(tmp_path / "both.csv", tmp_path / "both.csv")
    assert (
        sorted(result.predictions["prediction"])
        == sorted(result.predictions["id"])
        == sorted(words)
    )
    assert values(result)["accuracy"] == 1


def test_one_speaker_gets_no_interval_and_a_finding():
    result = tonebench.score(CLEAN, LABELS.assign(speaker="only"))
    assert result.scores[["low", "high"]].isna().all(axis=None)
    assert messages(result, "no_interval")
