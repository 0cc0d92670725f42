import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tonebench import InputError
from tonebench.tables.encoding import decode

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
WESTERN = "sad|colère|Ärger|Grüße|EMOÇÃO|¿qué?|hyvää|cœur|I\u2019m|“no”|5 €|25 °C|perché è così|–"
OTHER = "生气|悲しみ|기쁨|грусть|λύπη|حزن|złość|😀"


def tables_of(words):
    rows = st.lists(st.lists(st.sampled_from(words.split("|")), min_size=1, max_size=3), min_size=1)
    return rows.map(
        lambda rows: "id,label\n" + "".join(f"{n},{' '.join(row)}\n" for n, row in enumerate(rows))
    )


@settings(derandomize=True, max_examples=300, deadline=None)
@given(tables_of(f"{WESTERN}|{OTHER}"), st.sampled_from(UNICODE))
def test_any_language_reads_in_any_unicode_encoding(text, encoding):
    assert decode(text.encode(encoding), "table") == text


@settings(derandomize=True, max_examples=300, deadline=None)
@given(tables_of(WESTERN))
def test_western_text_reads_in_windows_1252(text):
    assert decode(text.encode("cp1252"), "table") == text


@pytest.mark.parametrize("encoding", ["cp1252", *UNICODE])
def test_a_single_character_beyond_ascii_reads_in_a_short_table(encoding):
    for character in bytes(range(128, 256)).decode("cp1252", errors="ignore"):
        text = f"id,label\na,caf{character}\n"
        assert decode(text.encode(encoding), "table") == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_only_accent_may_be_at_the_end_of_a_large_file(encoding):
    text = "id,label\n" + "clip,sad\n" * 300_000 + "clip,colère\n"
    assert decode(text.encode(encoding), "table").endswith("clip,colère\n")


@pytest.mark.parametrize(
    ("labels", "encoding"),
    [
        ("生气 高兴 伤心 中性", "gbk"),
        ("기쁨 슬픔 분노 중립", "cp949"),
        ("грусть радость гнев страх", "cp1251"),
        ("怒り 悲しみ 喜び 平静", "cp932"),
    ],
)
def test_another_script_reads_in_its_legacy_encoding(labels, encoding):
    text = "id,label\n" + "".join(f"{row},{word}\n" for row, word in enumerate(labels.split() * 3))
    assert decode(text.encode(encoding), "table") == text


def test_bytes_that_are_not_text_are_refused():
    with pytest.raises(InputError, match="table is not text"):
        decode(bytes(range(256)), "table")
