from dataclasses import replace

import pytest

import tonebench
from tonebench.corpora.alignment import align
from tonebench.corpora.audit import audit_corpus
from tonebench.corpora.catalogue import entry_named
from tonebench.evaluation.transfer import evaluate_transfer
from tonebench.systems.registry import open_systems


@pytest.mark.parametrize(
    ("entries", "first_away", "expected"),
    [
        (("", ""), 12, "cross-corpus"),
        (("ravdess", "emodb"), 12, "cross-corpus"),
        (("ravdess", "ravdess"), 12, "in-distribution"),
        (("", ""), 8, "in-distribution"),
    ],
    ids=["own tables", "two published", "parts of one published", "shared recordings"],
)
def test_parts_of_one_corpus_are_not_cross_corpus(clips, entries, first_away, expected):
    home = replace(tonebench.load(clips[:12]), name="home", entry=entry_named(entries[0]))
    away = replace(tonebench.load(clips[first_away:]), name="away", entry=entry_named(entries[1]))
    aligned = align(audit_corpus(home, "speakers:3"), [away], seed=0, skip_unreadable=False)
    systems = open_systems("acoustic")
    scores = evaluate_transfer(systems, aligned, 0, both_ways=True, home_slice="home").scores
    assert set(scores["exposure"][scores["corpus"] != scores["trained_on"]]) == {expected}
