import pytest
from hypothesis import given
from hypothesis import strategies as st

import tonebench
from tonebench.systems.prompts import BUILT_IN, parse_label, read_prompts

CLASSES = ["angry", "fearful", "happy", "neutral", "sad", "surprised", "pleasant surprise", "生气"]


@pytest.mark.parametrize("field", ["", "FINAL_LABEL: "])
@pytest.mark.parametrize(
    ("value", "label"),
    [
        ("not angry, just sad", "sad"),
        ("unhappy", None),
        ("I don't know", None),
        ("angry, sad", None),
        ("angry or sad", None),
        ("angry/sad", None),
        ("not sad", None),
        ("The speaker isn\u2019t happy.", None),
        ("neither angry nor sad", None),
        ("sad rather than angry", "sad"),
        ("not angry but sad", "sad"),
        ("sad, not angry", "sad"),
        ("sad, not sad", None),
        ("maybe sad", None),
        ("sad?", None),
        ("sad, frustrated", None),
        ("non-neutral", None),
        ("sad. Actually angry", None),
        ("sad (not really)", None),
        ("happy birthday to you", None),
        ("bored", None),
        ("", None),
        ("**Sadness.**", "sad"),
        ("The speaker sounds ANGRY.", "angry"),
        ("Anger", "angry"),
        ("\x1b[32msad\x1b[0m", "sad"),
        ("afraid", "fearful"),
        ("pleasant_surprise", "pleasant surprise"),
        ("surprise", "surprised"),
        ("生气", "生气"),
    ],
)
def test_a_label_is_read_only_where_it_is_plain(field, value, label):
    assert parse_label(field + value, CLASSES) == label


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        ("ASR_TRANSCRIPT: I am so happy\nFINAL_LABEL: sad", "sad"),
        ("ASR_TRANSCRIPT: happy", None),
        ("FINAL_LABEL: angry\nOn reflection:\nFINAL_LABEL: sad\nHope that makes you happy!", "sad"),
        ("FINAL_LABEL: angry\nFINAL_LABEL: unknown", None),
        ("**Final Label:**\n\n`sad`", "sad"),
        ('```json\n{"final_label": "sad", "other": "happy"}\n```', "sad"),
        ("FINAL_LABEL: sad (the voice is low and slow)", "sad"),
        ("FINAL_LABEL: sad because it is not happy", "sad"),
        ("FINAL_LABEL: unclear (somewhat sad)", None),
        ("FINAL_LABEL:\nREASONING: sad", None),
    ],
)
def test_the_last_label_field_decides(reply, label):
    assert parse_label(reply, CLASSES) == label


def test_a_cut_off_reply_is_read_only_if_its_label_line_ended():
    replies = ["FINAL_LABEL: sad", "sad", "FINAL_LABEL: sad\nAnd"]
    assert [parse_label(reply, CLASSES, cut_off=True) for reply in replies] == [None, None, "sad"]


@pytest.mark.parametrize("name", BUILT_IN)
def test_an_echo_of_the_prompt_is_no_answer(name):
    assert parse_label(BUILT_IN[name].text(CLASSES), CLASSES) is None


@given(st.text(), st.sampled_from(CLASSES))
def test_any_text_is_a_class_or_unparsed_and_never_outvotes_the_last_field(text, label):
    assert parse_label(text, CLASSES) in [*CLASSES, None]
    assert parse_label(f"{text}\nFINAL_LABEL: {label}", CLASSES) == label


def test_templates_replace_and_add_prompts(tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "direct: 'One of {labels}, as {\"a\": 1}'\nMine: '{labels}?'"
    )
    direct, mine, same = read_prompts(["direct", "mine", "T+A"], tmp_path / "mine.yaml")
    assert (direct.text(["a", "b"]), mine.name) == ('One of a, b, as {"a": 1}', "mine")
    assert (direct.hash != BUILT_IN["direct"].hash, same) == (True, BUILT_IN["ta"])
    with pytest.raises(tonebench.InputError, match="where the classes go"):
        read_prompts(["direct"], {"direct": "Which?"})
