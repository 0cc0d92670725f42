"""What a table of labels holds besides its classes: summaries, marks for no vote, and ratings."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import tonebench
from tests.support import CLASSES, make_labels, make_predictions, messages, values
from tonebench import InputError

LABELS = make_labels()
PREDICTIONS = make_predictions(LABELS)
RANDOM = np.random.default_rng(0)
RATERS = pd.DataFrame(RANDOM.choice(CLASSES, (48, 5))).add_prefix("rater_")
VOTES = pd.DataFrame({f"votes_{name}": RATERS.eq(name).sum(axis="columns") for name in CLASSES})
KL = stats.entropy(VOTES, PREDICTIONS.filter(like="p_"), axis=1).mean()
SUMMARIES = {
    "valid_votes": 5,
    "max_votes": VOTES.max(axis="columns"),
    "vote_share": VOTES.max(axis="columns") / 5,
    "majority_vote": LABELS["label"],
    "votes_winnerShare": 0.4,
    "vote_comment": "fine",
    "votes_received": 5,
    "no_votes": RANDOM.integers(0, 2, 48),
    "votes_skip": RANDOM.integers(0, 2, 48),
}


def load(table, **options):
    return tonebench.load(table.assign(path=table["id"] + ".wav"), **options)


def kl_divergence(table, **options):
    return values(tonebench.score(PREDICTIONS, table, **options))["kl_divergence"]


@pytest.mark.parametrize("labels", [LABELS, LABELS.drop(columns="label")], ids=["label", "none"])
@pytest.mark.parametrize("column", SUMMARIES)
def test_a_summary_of_the_votes_is_no_class(labels, column):
    table = labels.join(VOTES).assign(**{column: SUMMARIES[column]})
    assert kl_divergence(table) == pytest.approx(KL)


@pytest.mark.parametrize("votes", [VOTES, RATERS], ids=["counts", "raters"])
def test_all_summaries_at_once_are_passed_over(votes):
    table = LABELS.join(votes).assign(**SUMMARIES, raters=5, annotators="ann|bo")
    result = tonebench.score(PREDICTIONS, table)
    assert values(result)["kl_divergence"] == pytest.approx(KL)
    assert not messages(result, "labels_doubtful")


@pytest.mark.parametrize("mark", ["?", "--", "0", "-1", "skip", "99", "No answer", "n.a."])
def test_a_mark_for_no_vote_is_no_class(mark):
    result = tonebench.score(PREDICTIONS, LABELS.join(RATERS).assign(rater_9=mark))
    assert values(result)["kl_divergence"] == pytest.approx(KL)
    assert repr(mark) in messages(result, "labels_read")


@pytest.mark.parametrize(("first", "mark"), [(0, -1), (1, 0), (1, -1), (0, "?")])
def test_nor_is_it_among_numbered_classes(first, mark):
    raters = RATERS.map(CLASSES.index) + first
    legend = dict(enumerate(CLASSES, start=first))
    table = LABELS.join(raters).assign(rater_9=mark)
    assert kl_divergence(table, legend=legend) == pytest.approx(KL)


@pytest.mark.parametrize(
    "classes", [["0", "1", "2"], ["-1", "0", "1"], ["A", "N", "S"], ["Wut", "Freude", "Trauer"]]
)
def test_real_classes_are_kept_whatever_their_names(classes):
    raters = pd.DataFrame(np.random.default_rng(1).choice(classes, (48, 5))).add_prefix("rater_")
    counts = {f"{name} votes": raters.eq(name).sum(axis="columns") for name in classes}
    for table in (LABELS[["id"]].join(raters), LABELS[["id"]].assign(**counts)):
        votes = load(table).clips.filter(regex="^votes_")
        assert (len(votes.columns), set(votes.sum(axis="columns"))) == (3, {5})


def test_a_mark_that_is_one_of_the_labels_keeps_its_votes():
    table = LABELS.join(RATERS).replace("neutral", "none")
    assert load(table).clips["votes_none"].tolist() == VOTES["votes_neutral"].tolist()


@pytest.mark.parametrize(
    ("table", "named"),
    [
        (LABELS.replace("sad", "?"), "'?'"),
        (LABELS.replace("sad", "-1"), "'-1'"),
        (LABELS.join(RATERS).assign(rater_9="zzz"), "'zzz'"),
        (LABELS.assign(label=range(0, 96, 2)), "may be ratings"),
    ],
    ids=range(4),
)
def test_a_class_that_may_be_something_else_is_flagged(table, named):
    [finding] = [finding for finding in load(table).findings if finding.kind == "labels_doubtful"]
    assert (finding.severity, named in finding.message) == ("warning", True)


def test_a_count_of_labels_is_no_label():
    flags = pd.get_dummies(LABELS["label"], prefix="label", dtype=int)
    corpus = load(LABELS[["id"]].join(flags).assign(label_count=1))
    assert corpus.clips["label"].tolist() == LABELS["label"].tolist()


@given(st.integers(0, 1000), st.sampled_from([0.5, 0.1, 0.01]), st.sampled_from(".,"))
def test_ratings_are_refused_as_labels(seed, step, decimal):
    ratings = (np.random.default_rng(seed).uniform(1, 5, 48) / step).round() * step
    cells = [f"{rating:g}".replace(".", decimal) for rating in ratings]
    with pytest.raises(InputError, match="look like ratings"):
        load(LABELS.assign(label=cells))


def test_so_are_more_ratings_than_classes_may_be_and_those_of_raters():
    labels = make_labels(clips=100)
    with pytest.raises(InputError, match="look like ratings"):
        load(labels.assign(label=RANDOM.normal(size=400)))
    with pytest.raises(InputError, match="rater_1, rater_2 look like ratings"):
        load(LABELS[["id"]].assign(rater_1=RANDOM.random(48), rater_2=RANDOM.random(48)))


def test_numbered_classes_are_no_ratings():
    numbers = LABELS["label"].map(CLASSES.index)
    assert len(load(LABELS.assign(label=numbers.astype(float).astype("str"))).class_counts) == 4
    pairs = numbers.astype("str").mask(numbers == 0, "0,1").mask(LABELS.index == 1, "2,3")
    assert load(LABELS.assign(label=pairs)).multilabel
    codes = dict(zip(CLASSES, ["1.1", "1.2", "2.1", "2.2"], strict=True))
    legend = {code: name for name, code in codes.items()}
    found = tonebench.score(PREDICTIONS, LABELS.replace(codes), legend=legend)
    assert values(found) == values(tonebench.score(PREDICTIONS, LABELS))
