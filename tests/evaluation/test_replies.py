"""Joining replies to their items by id."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tonebench.corpora.references import read_references
from tonebench.evaluation.replies import check, match_ids
from tonebench.evaluation.reply_files import read_replies


def joined(ids, keys):
    """The key whose reply each id got, and the findings by kind."""
    references = read_references(pd.DataFrame({"id": ids}))
    turns = check(references, read_replies(pd.DataFrame({"id": keys, "text": keys})))
    rows = turns.replies["replies"].query("status == 'ok'")
    findings = {finding.kind: finding for finding in turns.findings}
    return dict(zip(rows["id"], rows["text"], strict=True)), findings


def test_exact_ids_need_no_finding():
    assert joined(["a", "b"], ["b", "a"]) == ({"a": "a", "b": "b"}, {})


def test_an_id_in_another_spelling_is_joined_and_named():
    matched, findings = joined(["007", "008", "a", "b"], ["7", "8.0", "/home/me/A.wav", "b"])
    assert matched == {"007": "7", "008": "8.0", "a": "/home/me/A.wav", "b": "b"}
    assert list(findings) == ["ids_matched"]
    assert findings["ids_matched"].severity == "info"
    assert findings["ids_matched"].message == (
        "replies names 3 items in another way, and was joined by path, stem or number: "
        "for example '7' as '007'."
    )


@pytest.mark.parametrize(
    ("ids", "keys", "expected"),
    [
        (["007", "008"], ["7", "007", "8"], {"007": "007", "008": "8"}),
        (["a", "b"], ["a.wav", "a"], {"a": "a"}),
        (["a", "b"], ["a.wav", "A", "b"], {"b": "b"}),
        (["007"], ["07", "7", "007.wav"], {"007": "7"}),
        (["07", "007", "b"], ["7", "b"], {"b": "b"}),
        (["007", "x/7", "x/a", "y/a"], ["7", "a"], {"007": "7"}),
    ],
    ids=[
        "exact first",
        "exact stem first",
        "two loose",
        "number first",
        "two numbers",
        "two paths",
    ],
)
def test_a_doubtful_row_stays_unmatched(ids, keys, expected):
    matched, findings = joined(ids, keys)
    assert matched == expected
    assert set(findings["unmatched_predictions"].clips) == set(keys) - set(expected.values())


NAMES = st.lists(st.from_regex(r"(x/|y/)?0{0,2}[07aA](\.0|\.wav)?", fullmatch=True), min_size=1)


@given(NAMES.map(set).map(sorted), NAMES.map(set).map(sorted))
def test_exact_ids_and_bare_numbers_keep_their_item_and_none_gets_two_replies(ids, keys):
    matched = match_ids(pd.Series(keys), read_references(pd.DataFrame({"id": ids})))
    assert matched.dropna().is_unique
    for key, item in zip(keys, matched, strict=True):
        padded = [name for name in ids if name.isdecimal() and str(int(name)) == key]
        if key in ids:
            assert item == key
        elif len(padded) == 1 and padded[0] not in keys and len(ids) == len(numbers_of(ids)):
            assert item == padded[0]


def numbers_of(ids):
    return {int(name) if name.isdecimal() else name for name in ids}
