import dataclasses
import json

import numpy as np
import pandas as pd
import pytest

import tonebench
from tests.support import make_clips, make_labels, make_predictions, open_offline
from tonebench.corpora.catalogue import catalogue
from tonebench.evaluation.comparison import compare_predictions
from tonebench.evaluation.scoring import score_predictions
from tonebench.records import Record
from tonebench.report import sentences
from tonebench.report.corpus_results import CorpusResults

AWKWARD = ["<script>alert(1)</script>", "50%_&", "$x^$ 好"]


@pytest.fixture(scope="module")
def demo_report(tmp_path_factory):
    out = tmp_path_factory.mktemp("demo")
    return tonebench.run("holdout", {"listen": True}, out=out).folder / "report.html"


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    folder = tmp_path_factory.mktemp("awkward")
    clips = make_clips(folder, labels=AWKWARD)
    return tonebench.evaluate(clips, "<img src>_1=acoustic", out=folder / "run")


@pytest.mark.parametrize("width", [1280, 390])
def test_the_report_is_complete_offline_and_fits_its_screen(browser, demo_report, width):
    page = open_offline(browser, demo_report, width)
    assert page.evaluate("document.images.length") == 6
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.evaluate(
        "[...document.querySelectorAll('.scroll')].every(t => t.scrollWidth <= t.clientWidth)"
    )
    assert "synthetic" in page.inner_text(".banner")
    assert (
        page.locator(".banner").bounding_box()["y"] < page.locator(".verdict").bounding_box()["y"]
    )
    assert "holdout." not in page.inner_text("body")


def test_the_first_screen_ends_with_the_caveat(browser, demo_report):
    caveat = open_offline(browser, demo_report).locator(".caveat").bounding_box()
    assert caveat["y"] + caveat["height"] < 800


def test_audio_plays_and_tables_download_from_the_page_alone(browser, demo_report):
    play = """async () => {
        const audio = document.querySelector("audio");
        audio.muted = true;
        await audio.play();
        return audio.duration;
    }"""
    page = open_offline(browser, demo_report)
    assert page.evaluate(play) > 0.5
    with page.expect_download() as download:
        page.click("text=predictions.csv")
    assert (
        download.value.path().read_bytes() == (demo_report.parent / "predictions.csv").read_bytes()
    )


def test_names_stay_text_in_the_page(browser, awkward):
    page = open_offline(browser, awkward.folder / "report.html")
    assert page.locator("script").count() == 0
    assert all(name in page.inner_text("body") for name in [*AWKWARD, "<img src>_1"])


def test_a_leaderboard_fits_a_phone_and_is_reached_from_the_index(browser, tmp_path):
    names = ["<script>", "=1+1", "50%_&"]
    labels = make_labels(classes=names).assign(language=names * 16)
    systems = {
        name: make_predictions(labels, seed=n, classes=names) for n, name in enumerate(names)
    }
    tonebench.score(systems, {"<script>": labels}, out=tmp_path / "by <b> #1" / "50%")
    tonebench.audit("demo").save(tmp_path / "audit")
    page = open_offline(browser, tonebench.publish(tmp_path), width=390)
    assert (page.locator("h2").count(), page.locator("script, b").count()) == (2, 0)
    page.click("text=Leaderboard on <script>")
    assert all(name in page.inner_text("table") for name in names)
    assert page.locator("script").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_names_stay_text_in_latex(awkward):
    assert r"\textless{}img src\textgreater{}\_1 & 100.0 (" in awkward.to_latex()
    assert r"95\% intervals" in awkward.to_latex()


def test_audio_is_left_out_unless_asked_for_and_allowed(tmp_path):
    def saved(corpus, **options):
        return (
            tonebench.evaluate(corpus, "acoustic", out=tmp_path, **options).folder / "report.html"
        )

    assert "<audio" not in saved("demo").read_text()
    closed = dataclasses.replace(catalogue()["emodb"], audio_may_be_shared=False)
    page = saved(dataclasses.replace(tonebench.load("demo"), entry=closed), listen=True).read_text()
    assert "<audio" not in page
    assert "does not allow its audio" in page


def test_aggregates_only_leaves_no_trace_of_single_clips(tmp_path):
    options = {"systems": "acoustic", "listen": True, "aggregates_only": True}
    tonebench.run("holdout", options, out=tmp_path)
    assert not (tmp_path / "predictions.csv").exists()
    for path in tmp_path.iterdir():
        assert not any(trace in path.read_text() for trace in ("v03_", "<audio", "predictions.csv"))
    assert json.loads((tmp_path / "results.json").read_text())["tables"]["confusions"]


def results_of(**skills):
    chance, gold = np.random.default_rng(0), np.array(["a", "b"] * 300)
    shared = {"id": range(600), "label": gold, "group": np.arange(600) // 60, "condition": "none"}
    predictions = pd.concat(
        pd.DataFrame(
            {"system": name, "prediction": np.where(chance.random(600) < skill, gold, gold[::-1])}
            | shared
        )
        for name, skill in skills.items()
    )
    predictions = predictions.assign(corpus="c")
    provenance = {
        "corpus": {"name": "c", "grouped_by": "speaker", "synthetic": False},
        "split": {"folds": 1},
        "systems": {name: {"method": "trained in this run"} for name in skills},
    }
    scores = score_predictions(predictions, "speaker")
    comparisons = compare_predictions(predictions)
    return CorpusResults(Record(scores=scores, comparisons=comparisons, provenance=provenance))


@pytest.mark.parametrize(
    ("skills", "words"),
    [
        ({"x": 0.6, "y": 0.9}, r"^y is best, .* on 10 unseen speakers, .* ahead of x\.$"),
        ({"x": 0.8, "y": 0.8, "z": 0.6}, r"cannot separate it from [xy]\.$"),
        ({"x": 0.5}, r"not clearly above chance \(50.0%\)"),
        ({"x": 0.9}, "where chance is 50.0%"),
    ],
)
def test_the_verdict_claims_only_what_the_intervals_support(skills, words):
    assert pd.Series([sentences.verdict(results_of(**skills))]).str.contains(words).item()


def test_the_reference_rows_are_what_guessing_scores(clips):
    results = CorpusResults(tonebench.evaluate(clips[clips.index % 4 > 0], "acoustic")._record)
    (_, _, chance), (_, always, majority) = results.baselines
    assert (chance["uar"], chance["accuracy"], always) == (0.5, 0.5, "always “sad”")
    assert majority == pytest.approx({"uar": 0.5, "accuracy": 2 / 3, "macro_f1": 0.4})
