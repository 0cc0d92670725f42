import tomllib
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import tonebench
from tests.models.tiny_llms import save_tiny_llm
from tests.support import ROOT, WHISPER, messages, save_tiny_model, write_audio
from tonebench.corpora.audit import audit_corpus
from tonebench.metrics.transcripts import count_errors
from tonebench.models.transcriber import Transcriber, language_of
from tonebench.protocols import emova


def test_int8_transcripts_keep_their_words_and_do_not_depend_on_the_batch(
    real_corpus, int8, tmp_path, monkeypatch
):
    ravdess = tonebench.load(real_corpus("ravdess"))
    clips = audit_corpus(tonebench.load(ravdess.clips[:8])).clips
    together = Transcriber(WHISPER).transcripts(clips.drop(columns="language")[:4])
    together += Transcriber(WHISPER).transcripts(clips[4:])
    errors = [count_errors(*pair) for pair in zip(clips["text"], together, strict=True)]
    edits, words = np.sum(errors, axis=0)
    assert edits / words < 0.1
    monkeypatch.setenv("TONEBENCH_CACHE", str(tmp_path))
    transcriber = Transcriber(WHISPER)
    assert transcriber.transcripts(clips[7:]) == together[7:]
    assert transcriber.recipe["precision"] == "int8"


@pytest.mark.parametrize(
    ("language", "code"),
    [
        *((spelling, "de") for spelling in ("German", " de ", "de-AT", "deu", "ger", "Deutsch")),
        *((spelling, "zh") for spelling in ("Mandarin", "zh_CN", "zh-Hant-TW", "cmn", "中文")),
        ("Chinese (Cantonese)", "yue"),
        ("jv", "jw"),
        *((spelling, None) for spelling in ("Germn", "Zulu", "", None, np.nan)),
    ],
)
def test_a_language_is_known_by_its_names_and_codes(language, code):
    assert language_of(SimpleNamespace(language=language)) == code


def test_whisper_is_told_the_language_of_each_corpus_in_the_catalogue():
    entries = tomllib.loads((ROOT / "lib/tonebench/corpora/catalogue.toml").read_text("utf-8"))
    names = {name for entry in entries.values() for name in entry.get("languages", [])}
    assert len(names) > 10
    assert [name for name in names if not language_of(SimpleNamespace(language=name))] == []


@pytest.fixture
def told(monkeypatch, fresh_cache):
    """The languages that Whisper is told. A stand-in takes the place of its decoding."""
    languages = []

    def decode(self, audio, language, **_):
        languages.extend([language] * len(audio))
        return ["words"] * len(audio)

    monkeypatch.setattr(Transcriber, "_decode", decode)
    return languages


def transcribed(folder, model=WHISPER, **columns):
    references = pd.DataFrame({"id": ["a", "b"], "text": "Yes."} | columns)
    audio = [str(write_audio(folder / f"{item}.wav")) for item in references["id"]]
    replies = emova.read_replies(references[["id"]].assign(audio=audio))
    _, record = emova.transcribe(emova.check(emova.read_references(references), replies), model)
    return [(finding.kind, finding.clips) for finding in record.findings]


@pytest.mark.parametrize("language", ["Germn", "Cantonese"])  # only large-v3 has the second
def test_a_language_that_the_model_cannot_be_told_is_a_finding(told, tmp_path, language):
    assert transcribed(tmp_path, language=["en-GB", language]) == [("unknown_language", ("b",))]
    assert told == ["en", None]


def test_a_model_of_english_alone_says_so_of_other_speech(told, tmp_path):
    model = save_tiny_model(tmp_path / "english", "whisper", vocab_size=51_864)
    found = transcribed(tmp_path, model, language=["English", "German"])
    assert found == [("unknown_language", ("b",))]


def test_japanese_without_a_language_is_not_taken_for_chinese(told, tmp_path):
    assert transcribed(tmp_path, text=["今天天气很好", "今日は天気がいい"]) == []
    assert told == ["zh", None]


def test_a_cascade_names_an_unknown_language(told, clips, tmp_path):
    system = f"cascade:{save_tiny_llm(tmp_path, 'text')}+asr={WHISPER}+words+likelihood"
    result = tonebench.evaluate(clips.assign(language="Germn"), system)
    assert "24 clips ('Germn')" in messages(result, "unknown_language")
