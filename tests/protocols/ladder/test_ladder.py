from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import tonebench
from tests.support import (
    FIXTURES,
    make_clips,
    messages,
    open_offline,
    run_steps,
    tone,
    values,
    write_audio,
)
from tonebench.about import DEMO
from tonebench.corpora import degradation
from tonebench.protocols import ladder
from tonebench.report.lookup import ScoreLookup
from tonebench.systems import registry

FIXTURE = FIXTURES / "ladder-format-1"


def loudness(samples):
    """A fixed system, which knows a class that the demo lacks and is far too sure."""
    loud = 20 * np.log10(samples.std()) > -25
    return {"angry": 0.98 if loud else 0.005, "neutral": 0.005 if loud else 0.98, "bored": 0.015}


@pytest.fixture(scope="module")
def result():
    return run_steps(
        "ladder",
        systems={"acoustic": "acoustic", "<b>fixed": loudness},
        conditions=["noise:5", "gain:0"],
        condition_speakers=6,
        slices=["text"],
    )


@pytest.fixture(scope="module")
def lookup(result):
    return ScoreLookup(result._record)


def answers(result, system="acoustic", **key):
    rows = result.predictions.fillna({"trained_on": ""})
    key = {"system": system, "corpus": "demo", "trained_on": "", "condition": "none"} | key
    return rows[(rows[list(key)] == pd.Series(key)).all(axis="columns")].set_index("id")


def uar(rows):
    return metrics.recall_score(
        rows["label"], rows["prediction"], labels=rows["label"].unique(), average="macro"
    )


def test_every_score_has_a_key_of_its_own(result):
    assert not result.scores.duplicated(list(tonebench.records.KEY)).any()


def test_the_first_rung_is_the_holdout_beside_the_random_split(lookup):
    for condition, split in (("none", "speakers:5"), ("split:random", "random:5")):
        plain = ScoreLookup(tonebench.evaluate("demo", "acoustic", split=split)._record)
        score = lookup.score("acoustic", "uar", condition=condition)
        assert score.value == plain.score("acoustic", "uar").value
    assert lookup.get("<b>fixed", "uar", condition="split:random") is None


def test_a_cell_of_the_matrix_is_a_saved_system_on_the_shared_classes(lookup, tmp_path):
    clips = tonebench.load("demo").clips
    saved = tonebench.train(clips[clips["label"] != "sad"], "acoustic", out=tmp_path / "system")
    alone = tonebench.evaluate(DEMO / "demo-phone", saved).predictions
    key = {"corpus": "demo-phone", "trained_on": "demo"}
    away = lookup.score("acoustic", "uar", **key)
    assert (away.value, away.exposure) == (pytest.approx(uar(alone)), "cross-corpus")
    at_home = lookup.score("acoustic", "uar", trained_on="demo")
    drop = lookup.gap("acoustic", "uar", "corpus", **key)
    assert (at_home.n, drop.difference) == (180, pytest.approx(away.value - at_home.value))


def test_a_drop_is_paired_on_the_sampled_speakers(result, lookup):
    noisy = answers(result, condition="noise:5")
    clean = answers(result).loc[noisy.index]
    key = {"condition": "noise:5", "slice": "speakers:sampled"}
    assert noisy["group"].nunique() == 6
    assert "6 of 10 speakers" in messages(result, "conditions_sampled")
    drop = lookup.gap("acoustic", "uar", "condition", **key)
    assert drop.difference == pytest.approx(uar(noisy) - uar(clean))
    changed = (noisy["prediction"] != clean["prediction"]).mean()
    assert lookup.score("acoustic", "changed_predictions", **key).value == pytest.approx(changed)
    assert changed > 0.2
    key["condition"] = "gain:0"
    assert lookup.score("acoustic", "changed_predictions", **key).value == 0


def test_groups_have_their_gaps_and_small_ones_are_marked(result, lookup):
    rows = answers(result).join(tonebench.load("demo").clips.set_index("id")["sex"])
    female = uar(rows[rows["sex"] == "female"])
    male = uar(rows[rows["sex"] == "male"])
    gap = lookup.gap("acoustic", "uar", "slice", slice="sex:female")
    assert (gap.difference, gap.versus) == (pytest.approx(female - male), {"slice": "sex:male"})
    table = result._record.tables["slices"]
    assert set(table["slice"][table["small"]].str.partition(":")[0]) == {"text"}


def test_temperature_softens_a_system_that_is_too_sure(result, lookup):
    temperatures = result._record.tables["temperatures"].groupby("system")["temperature"]
    assert temperatures.min()["<b>fixed"] > 2
    before = lookup.score("<b>fixed", "ece").value
    after = lookup.score("<b>fixed", "ece", condition="calibration:temperature").value
    assert after < before - 0.1


def test_handing_over_starts_from_the_error_rate_and_lowers_it(lookup):
    every = lookup.score("acoustic", "selective_risk", slice="surest:100%")
    half = lookup.score("acoustic", "selective_risk", slice="surest:50%")
    assert every.value == pytest.approx(1 - lookup.score("acoustic", "accuracy").value)
    assert half.value < every.value


@pytest.mark.parametrize("width", [1280, 390])
def test_the_page_has_a_line_for_each_rung(result, browser, tmp_path, width):
    page = open_offline(browser, result.save(tmp_path / "run") / "report.html", width)
    lines = page.locator(".answers dd").all_inner_texts()
    assert [line.startswith("Not measured. Supply") for line in lines] == [n == 1 for n in range(6)]
    assert "simulated" in lines[4]
    assert "simulated" in lines[5]
    assert "Delivery is not intent" in page.inner_text(".caveat")
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.locator("b").count() == 0
    assert "<b>fixed" in page.inner_text("body")


def test_a_saved_ladder_reads_as_it_did(result, tmp_path):
    again = tonebench.reopen(result.save(tmp_path / "run"))
    assert (repr(again), again.methods()) == (repr(result), result.methods())
    assert again.to_latex() == result.to_latex()
    assert "evaluation ladder" in tonebench.publish(tmp_path).read_text()


def test_a_ladder_stored_in_format_1_opens_whole():
    stored = tonebench.reopen(FIXTURE)
    assert repr(stored).count("Not measured") == 1
    assert stored.details().html.count('id="panel-') == 7


def test_with_nothing_supplied_each_rung_says_what_it_needs(clips):
    text = repr(run_steps("ladder", corpus=clips, systems="acoustic", conditions=[]))
    for needed in ("domain", "transfer", "conditions", "each clip's votes", "costs", "log"):
        assert f"measured. Supply {needed}" in text


@pytest.mark.parametrize("speakers", [1, 4])
def test_the_domain_is_tested_whole_on_the_shared_classes(clips, tmp_path, speakers):
    domain = make_clips(tmp_path / "calls", speakers, labels=("Sadness", "anger", "bored"))
    for seed, row in enumerate(domain.itertuples(), start=100):
        write_audio(Path(row.path), tone(130 + 110 * int(row.id.split("_")[1]), seed=seed))
    result = run_steps("ladder", corpus=clips, systems="acoustic", conditions=[], domain=domain)
    score = ScoreLookup(result._record).score(
        "acoustic", "uar", corpus="domain", trained_on="table"
    )
    assert (score.n, score.value) == (4 * speakers, 0)  # its pitches mean the opposite
    assert "bored" in messages(result, "classes_left_out")
    assert "Your audio" in result.details().html


@pytest.mark.parametrize("condition", ["overlap:5", "babble:10"])
def test_an_interfering_speaker_is_never_trained_on(clips, monkeypatch, condition):
    audit = ladder.audit(tonebench.load(clips), "speakers:2")
    speaker_of = clips.set_index("path")["speaker"]
    heard = []
    read = degradation.samples_of
    monkeypatch.setattr(
        degradation, "samples_of", lambda clip: heard.append(speaker_of[clip.path]) or read(clip)
    )
    [degraded] = ladder.degrade(audit, ladder.open_conditions(condition)).clips.values()
    assert len(degraded) == len(clips)
    for clip in degraded.itertuples():
        heard.clear()
        degradation._interfering.cache_clear()
        clip.render()
        [fold] = [fold for fold in audit.split.folds if clip.id in fold.test]
        trained_on = set(clips["speaker"][clips["id"].isin(fold.train)])
        assert heard[1:]
        assert not {*heard[1:]} & {clip.speaker, *trained_on}


def test_adding_a_condition_computes_only_that_condition(clips, fresh_cache):
    def work(*conditions):
        result = run_steps("ladder", corpus=clips, systems="acoustic", conditions=conditions)
        provenance = result._record.provenance["systems"]["acoustic"]
        return provenance["encoded"], provenance["fitted"]

    assert work("noise:10")[0] == 2 * len(clips)
    assert work("codec:gsm", "noise:10") == (len(clips), 0)
    assert work("noise:10", "codec:gsm") == (0, 0)


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"conditions": ["nosie:10"]}, "Did you mean 'noise"),
        ({"costs": {"false_alarm": 1, "miss": -5}}, "negative"),
        ({"transfer": "other"}, "no shared classes"),
        ({"domain": "other"}, "no shared classes"),
        ({"slices": ["acent"]}, "no column 'acent'"),
        ({"split": "random:5"}, "held-out speakers"),
        ({"split": "speakers:all", "conditions": ["overlap:5"]}, "another speaker"),
    ],
)
def test_a_faulty_request_is_refused_before_any_model_is_opened(
    clips, tmp_path, monkeypatch, parameters, cause
):
    make_clips(tmp_path, labels=("bored", "calm"), takes=1).to_csv(tmp_path / "other.csv")
    parameters = {n: tmp_path / "other.csv" if v == "other" else v for n, v in parameters.items()}
    monkeypatch.setattr(registry, "_parse", lambda *_: pytest.fail("a system was opened"))
    with pytest.raises(tonebench.InputError, match=cause):
        run_steps("ladder", corpus=clips, **parameters)


def test_the_spread_over_training_speakers_is_that_of_the_fold_models():
    demo = tonebench.load("demo").clips[["id", "path", "label", "speaker"]]
    home = demo[demo["speaker"] <= "v06"]
    other = demo[demo["speaker"] > "v06"]
    options = {"conditions": [], "split": "speakers:3", "domain": other}
    result = run_steps("ladder", corpus=home, systems="acoustic", **options)
    [spread] = result._record.tables["training_spread"].to_dict("records")

    scores = []
    for train, _ in tonebench.folds(home, "speakers:3"):
        both = pd.concat([home.iloc[train].assign(split="train"), other.assign(split="test")])
        scores.append(values(tonebench.evaluate(both, "acoustic", split="column"))["uar"])
    assert [spread["lowest"], spread["highest"]] == pytest.approx([min(scores), max(scores)])
    assert spread["margin"] == pytest.approx(4.303 * np.sqrt(2 * np.var(scores)), rel=1e-3)
    assert f"± {100 * spread['margin']:.1f}" in result.details().html
