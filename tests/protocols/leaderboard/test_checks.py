import pytest

import tonebench
from tests.support import headline, make_labels, make_predictions, messages

LABELS = make_labels(speakers=10)
PREDICTIONS = make_predictions(LABELS)
FOLDS = LABELS["speaker"].str[1:].astype(int) % 5


def width(result):
    uar = headline(result.scores).iloc[0]
    return uar["high"] - uar["low"]


@pytest.mark.parametrize(
    ("columns", "options"),
    [({}, {}), ({"fold": ""}, {}), ({"cv": FOLDS}, {}), ({}, {"exposure": "in-distribution"})],
)
def test_a_file_without_folds_says_that_one_model_was_assumed(columns, options):
    result = tonebench.score(PREDICTIONS.assign(**columns), LABELS, **options)
    assert "add a fold column" in messages(result, "one_model_assumed")
    assert "assume one model" in " ".join(repr(result).split())


def test_following_that_advice_widens_the_interval():
    assumed = tonebench.score(PREDICTIONS, LABELS)
    declared = tonebench.score(PREDICTIONS.assign(cv=FOLDS), LABELS, columns="fold=cv")
    assert width(declared) > width(assumed)
    assert not messages(declared, "one_model_assumed")


def test_a_system_that_was_trained_elsewhere_has_no_folds_to_declare():
    result = tonebench.score(PREDICTIONS, LABELS, exposure="zero-shot")
    assert not messages(result, "one_model_assumed")
