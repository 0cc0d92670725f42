"""Each figure shows the result's own numbers, in the user's style, or says what it lacks."""

import io
import shutil
from dataclasses import replace

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from sklearn.metrics import confusion_matrix, recall_score

import tonebench
import tonebench.plot as plot
from tests.protocols.predict.helpers import by_loudness, joined
from tests.support import (
    FIXTURES,
    headline,
    make_clips,
    make_labels,
    make_predictions,
    make_ratings,
    run_steps,
)
from tonebench import InputError

LABELS = make_labels(speakers=6).assign(
    sex=["female"] * 36 + ["male"] * 36,
    room=["hall", "booth"] * 36,
    years=np.repeat(range(5, 17), 6),
)
ODD = r"_a$\b$ 5%"
FEATURES = pd.get_dummies(LABELS["label"]).set_axis(LABELS["id"]).astype(float)


def new_axes():
    return Figure().subplots()


def cells(axes):
    return [float(text.get_text()) for text in axes.texts]


def names(labels):
    return [label.get_text() for label in labels]


def dots(axes, name):
    [line] = [line for line in axes.lines if line.get_label() == name]
    return dict(zip(names(axes.get_xticklabels()), line.get_ydata(), strict=True))


@pytest.fixture(scope="module")
def result():
    systems = {"good": make_predictions(LABELS), ODD: make_predictions(LABELS, 0.5, seed=1)}
    return tonebench.score(systems, LABELS)


@pytest.fixture(scope="module")
def ladder(tmp_path_factory):
    def clean_or_sad(samples):
        spectrum = np.abs(np.fft.rfft(samples, 16_000))
        is_noisy = spectrum[4000:].mean() > spectrum.max() / 100
        return "angry" if spectrum.argmax() < 200 and not is_noisy else "sad"

    folder = tmp_path_factory.mktemp("ladder")
    return run_steps(
        "ladder",
        corpus=make_clips(folder),
        systems={"mine": clean_or_sad},
        conditions=["noise:30", "noise:-5", "gain:-3"],
        condition_speakers=4,
    )


@pytest.fixture(scope="module")
def stored():
    return tonebench.reopen(FIXTURES / "ladder-format-1")


@pytest.fixture(scope="module")
def figures(result, ladder, stored):
    curve = tonebench.learning_curve(LABELS, tonebench.Probe(FEATURES), split="speakers:2")
    rated = make_ratings()
    on_ratings = tonebench.score(rated.assign(arousal=rated["valence"]), rated, target="arousal")
    rows = tonebench.predict(joined()[0], by_loudness, rate=16_000, timeline=True)
    return {
        "ratings": lambda ax: plot.ratings(on_ratings, ax=ax),
        "timeline": lambda ax: plot.timeline(rows, audio=(joined()[0], 16_000), ax=ax),
        "learning_curve": lambda ax: plot.learning_curve(curve, ax=ax),
        "confusion": lambda ax: plot.confusion(result, system="good", ax=ax),
        "scores": lambda ax: plot.scores(result, ax=ax),
        "reliability": lambda ax: plot.reliability(result, ax=ax),
        "scores_by": lambda ax: plot.scores_by(result, ax=ax),
        "transfer": lambda ax: plot.transfer(stored, ax=ax),
        "noise": lambda ax: plot.noise(ladder, ax=ax),
        "feature_map": lambda ax: plot.feature_map(FEATURES, LABELS, method="pca", ax=ax),
    }


@pytest.mark.parametrize("name", plot.__all__)
def test_a_figure_keeps_to_its_axes_and_the_style_and_saves_as_vectors(figures, name):
    colours = ["#aa0000", "#00aa00", "#0000aa", "#aaaa00"]
    style = {"axes.prop_cycle": matplotlib.cycler(color=colours), "image.cmap": "Greens"}
    with matplotlib.rc_context(style | {"font.family": "serif"}):
        axes, other = Figure().subplots(1, 2)
        settings = matplotlib.rcParams.copy()
        opened = pyplot.get_fignums()
        assert figures[name](axes) is axes
        assert pyplot.get_fignums() == opened
        assert dict.items(matplotlib.rcParams) == dict.items(settings)
        pdf = io.BytesIO()
        axes.figure.savefig(pdf, format="pdf")
    assert b"/Subtype /Image" not in pdf.getvalue()
    assert b"DejaVuSerif" in pdf.getvalue()
    assert b"DejaVuSans" not in pdf.getvalue()
    assert (other.has_data(), axes.figure.legends, len(axes.figure.axes)) == (False, [], 2)
    if name in ("confusion", "transfer"):
        assert axes.collections[0].get_cmap().name == "Greens"
    else:
        used = [line.get_color() for line in axes.lines]
        used += [colour for points in axes.collections for colour in points.get_facecolor()]
        used += [patch.get_facecolor() for patch in axes.patches]
        assert colours[0] in map(to_hex, used)


def test_without_axes_a_figure_is_made_unless_the_call_is_refused(result):
    opened = pyplot.get_fignums()
    with pytest.raises(InputError, match="more than one system"):
        plot.confusion(result)
    assert pyplot.get_fignums() == opened
    with matplotlib.rc_context({"figure.figsize": (3, 2)}):
        figure = plot.scores(result).figure
    pyplot.close(figure)
    assert figure.get_size_inches().tolist() == [3, 2]


@pytest.mark.skipif(not shutil.which("latex"), reason="needs LaTeX")
def test_names_are_escaped_for_a_style_that_uses_latex(result):
    with matplotlib.rc_context({"text.usetex": True}):
        axes = plot.scores(result, ax=new_axes())
    assert names(axes.get_yticklabels())[1] == r"\_a\$\textbackslash{}b\$ 5\%"
    assert r"95\%" in axes.get_xlabel()


def test_confusion_is_scikit_learns_with_or_without_the_rows(result, tmp_path):
    rows = result.predictions.query("system == 'good'")
    expected = confusion_matrix(rows["label"], rows["prediction"])
    assert cells(plot.confusion(result, "good", counts=True, ax=new_axes())) == list(expected.flat)
    tonebench.score({"good": rows}, LABELS, aggregates_only=True, out=tmp_path / "run")
    shares = 100 * expected / expected.sum(axis=1, keepdims=True)
    axes = plot.confusion(tonebench.reopen(tmp_path / "run"), ax=new_axes())
    assert cells(axes) == pytest.approx(list(shares.flat), abs=0.5)


def test_scores_are_those_of_the_table_beside_chance(result):
    axes = plot.scores(result, "accuracy", system=[ODD, "good"], ax=new_axes())
    scores = headline(result.scores, "accuracy").loc[[ODD, "good"]]
    *intervals, chance = [list(line.get_xdata()) for line in axes.lines]
    assert intervals == scores[["low", "high"]].to_numpy().tolist()
    assert [points.get_offsets()[0, 0] for points in axes.collections] == scores["value"].tolist()
    assert chance[0] == pytest.approx(1 / 3)
    assert plot.scores(result, ax=new_axes()).lines[-1].get_xdata()[0] == 0.25
    assert plot.scores(result, "log_loss", ax=new_axes()).get_xlim()[1] > 1.1


def test_several_corpora_are_drawn_apart_and_never_pooled():
    answers = {"mine@a": make_predictions(LABELS), "mine@b": make_predictions(LABELS, 0)}
    both = tonebench.score(answers, {"a": LABELS, "b": LABELS})
    a, b = headline(both.scores)["value"]
    drawn = dots(plot.scores(both, ax=new_axes()), "mine")
    assert drawn == pytest.approx({"a": a, "b": b, "mean": (a + b) / 2})
    for figure in (plot.confusion, plot.reliability, plot.scores_by):
        with pytest.raises(InputError, match="more than one corpus"):
            figure(both)
    counts = cells(plot.confusion(both, corpus="b", counts=True, ax=new_axes()))
    assert sum(counts[::5]) == len(LABELS) - len(both.mistakes(corpus="b"))


def test_reliability_shows_the_bins_of_the_ece(result):
    axes = plot.reliability(result, "good", ax=new_axes())
    confidence, accuracy = axes.collections[0].get_offsets().T
    clips = axes.collections[0].get_sizes() - 10
    ece = np.average(abs(accuracy - confidence), weights=clips)
    assert ece == pytest.approx(headline(result.scores, "ece")["value"]["good"])


def test_scores_by_a_column_are_each_groups_own(result):
    rows = result.predictions_with_clips(LABELS).query("system == 'good'")
    is_right = rows["label"] == rows["prediction"]
    by_speaker = dots(plot.scores_by(result, ax=new_axes()), "good")
    assert by_speaker == pytest.approx(is_right.groupby(rows["speaker"]).mean().to_dict())

    axes = plot.scores_by(result, "years", "uar", corpus=LABELS, system="good", ax=new_axes())
    young = rows[rows["years"].astype(int) <= 8]
    assert list(dots(axes, "good")) == ["5–8", "9–12", "13–16"]
    assert dots(axes, "good")["5–8"] == pytest.approx(
        recall_score(young["label"], young["prediction"], average="macro")
    )


def test_scores_worked_out_for_a_column_have_the_runs_own_intervals(result):
    renamed = LABELS.rename(columns={"sex": "side"})
    axes = plot.scores_by(result, "side", "uar", corpus=renamed, system="good", ax=new_axes())
    scores = result.scores.query("system == 'good' and metric == 'uar' and slice != 'all'")
    ends = axes.lines[0].get_ydata().reshape(-1, 3)[:, :2]
    assert ends.tolist() == scores[["low", "high"]].to_numpy().tolist()


def test_a_run_of_aggregates_draws_what_it_stores(stored):
    scores = stored.scores.query("metric == 'uar'")
    by_sex = scores[scores["slice"].str.startswith("sex:")]["value"].tolist()
    assert list(dots(plot.scores_by(stored, "sex", "uar", ax=new_axes()), "acoustic").values()) == (
        by_sex
    )
    assert len(dots(plot.scores_by(stored, ax=new_axes()), "acoustic")) == 10

    across = scores.dropna(subset="trained_on").sort_values(["trained_on", "corpus"])
    axes = plot.transfer(stored, ax=new_axes())
    assert names(axes.get_yticklabels()) == names(axes.get_xticklabels()) == ["demo", "demo-phone"]
    assert cells(axes) == pytest.approx(list(100 * across["value"]), abs=0.05)


def test_a_pairs_own_classes_are_drawn_only_when_asked_for(stored):
    record = stored._record
    across = record.scores.query("metric == 'uar'").dropna(subset="trained_on")
    of_pair = across.assign(slice="classes:demo+demo-phone", value=0.5)
    aligned = record.provenance["transfer"]
    provenance = record.provenance | {"transfer": aligned | {"pairs": [aligned]}}
    scores = pd.concat([record.scores, of_pair], ignore_index=True)
    result = tonebench.Result(replace(record, scores=scores, provenance=provenance))
    pair = ("demo-phone", "demo")
    assert cells(plot.transfer(result, pair=pair, ax=new_axes())) == [50] * 4
    assert 50 not in cells(plot.transfer(result, ax=new_axes()))
    with pytest.raises(InputError, match="pairs that have some: none"):
        plot.transfer(stored, pair=pair)


def test_a_ladders_conditions_are_kept_apart(ladder):
    axes = plot.noise(ladder, ax=new_axes())
    assert names(axes.get_xticklabels()) == ["−5", "30", "clean"]
    assert axes.lines[0].get_xydata().tolist() == [[-5, 0.5], [30, 1]]
    assert list(axes.lines[-1].get_ydata()) == [1]
    assert "sampled" in axes.get_ylabel()

    assert ladder.mistakes("mine").empty
    noisy = ladder.mistakes("mine", condition="noise:-5")
    assert len(noisy) == 8
    assert "as it was recorded" in ladder.listen(noisy, most=1).html
    assert cells(plot.confusion(ladder, counts=True, ax=new_axes())) == [12, 0, 0, 12]
    axes = plot.confusion(ladder, condition="noise:-5", counts=True, ax=new_axes())
    assert cells(axes) == [0, 8, 0, 8]


def test_a_map_colours_each_clip_by_its_id():
    features = FEATURES.sample(frac=1, random_state=0)
    in_order = LABELS.set_index("id")["label"][features.index].tolist()
    for labels in (LABELS, LABELS.set_index("id")["label"], in_order):
        axes = plot.feature_map(features, labels, method="pca", ax=new_axes())
        assert names(axes.get_legend().get_texts()) == list(FEATURES.columns)
        assert [len(points.get_offsets()) for points in axes.collections] == [24, 12, 24, 12]
        assert all(np.ptp(points.get_offsets(), axis=0).max() < 1e-6 for points in axes.collections)


def test_what_cannot_be_drawn_is_refused(result, ladder, stored):
    several = tonebench.score(
        pd.Series(["sad", "sad"], ["a", "b"]),
        pd.DataFrame({"id": ["a", "b"], "label": ["sad|angry", "sad"]}),
    )
    refusals = {
        "Did you mean 'good'": lambda: plot.confusion(result, "goof"),
        "draws a Result": lambda: plot.scores(result.scores),
        "one matplotlib Axes": lambda: plot.scores(result, ax=Figure().subplots(1, 2)),
        "several labels": lambda: plot.confusion(several),
        "needs probabilities": lambda: plot.reliability(ladder),
        "no scores under noise": lambda: plot.noise(result),
        "no kind of noise 'babble'": lambda: plot.noise(ladder, kind="babble"),
        "trained on one corpus and tested on another": lambda: plot.transfer(ladder),
        "shows a rate": lambda: plot.transfer(stored, metric="log_loss"),
        "has no predictions": lambda: plot.confusion(stored, condition="noise:10"),
        "keeps them in predictions.csv": lambda: plot.scores_by(stored, "text"),
        "Did you mean 'room'": lambda: plot.scores_by(result, "rom", corpus=LABELS),
        "has clips of every class": lambda: plot.scores_by(result, "label", "uar"),
        "2 to 200 different values": lambda: plot.scores_by(result, "status"),
        "lack 1 clip of the features: 000": lambda: plot.feature_map(FEATURES, LABELS[1:]),
        "one for each of 72 rows": lambda: plot.feature_map(FEATURES, ["sad"]),
        "not numbers: id": lambda: plot.feature_map(FEATURES.reset_index(), LABELS),
        "NaN or infinity": lambda: plot.feature_map(FEATURES.shift(), LABELS),
    }
    for message, call in refusals.items():
        with pytest.raises(InputError, match=message):
            call()
