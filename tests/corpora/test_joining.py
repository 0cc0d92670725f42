"""Rows find their clips by id, path or number, and never by a guess."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tonebench import InputError
from tonebench.corpora.catalogue import catalogue
from tonebench.corpora.corpus import Corpus
from tonebench.corpora.joining import join
from tonebench.tables import read_table


def joined(names, ids, paths=None, entry=None):
    clips = pd.DataFrame({"id": ids} | ({"path": paths} if paths else {}))
    table = read_table(pd.DataFrame({"id": names}), {"id": []})
    positions = join(table, Corpus("study", clips, entry=entry)).clips
    return [ids[position] if position >= 0 else None for position in positions]


@pytest.mark.parametrize(
    ("names", "ids", "expected"),
    [
        (["C:\\x\\B.WAV", "./a.flac", "c"], ["a", "b"], ["b", "a", None]),
        (["7", "8.0", "70"], ["007", "008"], ["007", "008", None]),
        (["1", "01", "A", "a"], ["01", "1", "a", "A"], ["1", "01", "A", "a"]),
        (["take.1.wav", "take.2"], ["take.2", "take.1"], ["take.1", "take.2"]),
        (["e\u0301.wav"], ["é"], ["é"]),
        (["/d/b/1.wav", "/d/a/1.wav", "/d/c/1.wav"], ["a/1", "b/1"], ["b/1", "a/1", None]),
        (["train/7.wav", "test/7.wav"], ["test/7.flac"], [None, "test/7.flac"]),
    ],
)
def test_rows_find_their_clips(names, ids, expected):
    assert joined(names, ids) == expected


def test_file_names_go_by_the_corpus_paths_and_not_by_ids_that_look_alike():
    assert joined(["1.wav", "2.wav"], ["1", "2"], ["x/2.wav", "x/1.wav"]) == ["2", "1"]


@pytest.mark.parametrize(("name", "ids"), [("1.wav", ["a/1", "b/1"]), ("7", ["07", "007"])])
def test_a_row_that_fits_two_clips_is_refused(name, ids):
    with pytest.raises(InputError, match=f"row 1: '{name}' could be any of the clips '{ids[0]}'"):
        joined([name], ids)


def test_crema_ds_misnamed_file_is_found_by_the_name_in_its_tables():
    ids = ["1040_ITH_SAD_X", "1040_ITH_NEU_XX"]
    assert joined(["1040_ITH_SAD_XX.wav", ids[1]], ids, entry=catalogue()["crema-d"]) == ids


PARTS = st.lists(st.sampled_from(["a", "b", "c1", "é"]), min_size=2, max_size=2).map("/".join)


@given(
    st.lists(PARTS, min_size=1, unique=True), st.sampled_from(["", "/data/", "D:\\a\\"]), st.data()
)
def test_any_prefix_and_order_give_each_row_its_own_clip(ids, prefix, data):
    order = data.draw(st.permutations(ids))
    assert joined([f"{prefix}{clip}.wav" for clip in order], ids) == order
