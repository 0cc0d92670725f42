import json

import audmetric
import numpy as np
import pandas as pd
import pytest

import tonebench
from tests.support import make_ratings, messages, open_offline, rating_scores, run_command
from tonebench import InputError

RATED = make_ratings()
TARGETS = ["arousal", "valence"]


def answers(error=1.0, seed=1):
    noise = np.random.default_rng(seed).normal(0, error, (len(RATED), 2))
    return RATED[["id"]].join(RATED[TARGETS] + noise)


def rescaled(table, change):
    return table.assign(**change(table[TARGETS]))


def ccc(result, target="arousal"):
    return rating_scores(result, target=target)["value"].iloc[0]


def test_shuffled_rows_are_scored_over_all_clips_with_intervals_and_ranks():
    good = answers(0.5)
    result = tonebench.score({"poor": answers(3, 2), "good": good.sample(frac=1)}, RATED)
    for target in TARGETS:
        score = rating_scores(result, target=target).loc["good"]
        assert score["value"] == pytest.approx(
            audmetric.concordance_cc(RATED[target], good[target])
        )
        assert score["low"] < score["value"] < score["high"]
        assert (score["n"], score["groups"]) == (120, 6)
    assert result.ranks.query("rank == 1")["system"].tolist() == ["good", "good"]
    assert "error" not in set(result.findings["severity"])


def test_an_error_ranks_the_lowest_first():
    result = tonebench.score({"poor": answers(3, 2), "good": answers(0.5)}, RATED, rank_by="mae")
    assert result.ranks.query("rank == 1")["system"].tolist() == ["good", "good"]


def test_recognising_the_voice_earns_nothing_within_speakers():
    offsets = RATED["speaker"].str[1].astype(int) * 3
    rated = RATED.assign(arousal=RATED["arousal"] + offsets)
    voices = answers().assign(arousal=offsets + 4 + np.random.default_rng(3).normal(0, 0.1, 120))
    result = tonebench.score(voices, rated)
    assert ccc(result) > 0.9
    assert abs(rating_scores(result, "pearson_within_speaker")["value"].iloc[0]) < 0.2


@pytest.mark.parametrize(
    ("change", "kind", "scale"),
    [
        (lambda ratings: (ratings - 1) / 6, "scale_mismatch", "0..1"),
        (lambda ratings: (ratings - 1) / 6 * 100, "scale_mismatch", "0..100"),
        (lambda ratings: 8 - ratings, "scale_reversed", "7..1"),
    ],
)
def test_another_scale_is_an_error_until_it_is_declared(change, kind, scale):
    changed = rescaled(answers(0.3), change)
    undeclared = tonebench.score(changed, RATED)
    assert undeclared.findings.iloc[0][["kind", "severity"]].tolist() == [kind, "error"]
    assert "--scale" in messages(undeclared, kind)

    declared = tonebench.score(changed, RATED, scale=scale, corpus_scale="1..7")
    assert ccc(declared) == pytest.approx(ccc(tonebench.score(answers(0.3), RATED)))
    assert not messages(declared, kind)


def test_a_scale_cannot_be_mapped_onto_an_unknown_one():
    with pytest.raises(InputError, match="--corpus-scale"):
        tonebench.score(answers(), RATED, scale="0..1")


@pytest.mark.parametrize("side", ["constant_predictions", "constant_ratings"])
def test_a_constant_has_a_finding_and_no_correlation(side, tmp_path):
    predicted = answers().assign(arousal=4.0) if side == "constant_predictions" else answers()
    rated = RATED.assign(arousal=4.0) if side == "constant_ratings" else RATED
    result = tonebench.score(predicted, rated, out=tmp_path / "run")
    assert "arousal" in messages(result, side)
    assert ccc(result) == 0
    assert rating_scores(result, "pearson").empty
    assert result.scores["value"].notna().all()
    assert "nan" not in str(result).lower().split()


def test_missing_answers_are_counted_and_cost_concordance():
    result = tonebench.score(answers(0.1)[::2], RATED)
    assert rating_scores(result, "coverage")["value"].iloc[0] == 0.5
    assert rating_scores(result)["n"].iloc[0] == 120
    assert 0.5 < ccc(result) < 0.8


def test_beside_predicted_columns_the_bare_names_are_the_ratings():
    both = RATED.join(answers()[TARGETS].add_prefix("pred_"))
    assert ccc(tonebench.score(both, RATED)) == ccc(tonebench.score(answers(), RATED))
    assert messages(tonebench.score(RATED, RATED), "same_as_labels")


def test_the_command_reads_decimal_commas_and_its_run_reopens(tmp_path, browser):
    RATED.rename(columns={"arousal": "EmoAct"}).to_csv(tmp_path / "rated.csv", index=False)
    answers().to_csv(tmp_path / "mine.csv", index=False, sep=";", decimal=",")
    options = ["--corpus", "rated.csv", "--json", "--out", "run"]
    done = run_command("score", "mine.csv", *options, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    scores = pd.DataFrame(json.loads(done.stdout)["scores"]).query("metric == 'ccc'")
    expected = ccc(tonebench.score(answers(), RATED))
    assert scores["value"].iloc[0] == pytest.approx(expected)

    assert ccc(tonebench.reopen(tmp_path / "run")) == pytest.approx(expected)
    assert ccc(tonebench.score(tmp_path / "run", RATED)) == pytest.approx(expected)
    page = open_offline(browser, tmp_path / "run" / "report.html")
    assert f"{expected:.2f}"[:3] in page.inner_text("body")
