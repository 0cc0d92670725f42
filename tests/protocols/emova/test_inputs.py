import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import tonebench
from tests.support import WHISPER, messages, run_steps, tone, values, write_audio
from tonebench.about import DEMO
from tonebench.corpora.sampling import balanced_sample
from tonebench.media.audio import read_audio
from tonebench.protocols import emova

DIALOGUES = DEMO / "dialogues"


def native_rows():
    reply = {"user question text": "今天天气怎么样", "assistant response text": 'It\'s "很好"'}
    reply |= {"assistant response emotion": "happy", "assistant response pitch": "high"}
    turns = [
        {"from": "human", "value": "<|speech_1|>"},
        {"from": "gpt", "value": json.dumps(reply)},
    ]
    return [{"id": f"00{n}", "conversations": turns} for n in range(2)]


@pytest.fixture
def shards(tmp_path):
    Image.new("RGB", (2, 2)).save(png := io.BytesIO(), "PNG")
    (tmp_path / "image-zh").mkdir()
    for number, row in enumerate(native_rows()):
        frame = pd.DataFrame([row | {"image": {"bytes": png.getvalue(), "path": None}}])
        frame.to_parquet(tmp_path / "image-zh" / f"test-{number}.parquet")
    return tmp_path / "image-zh"


def test_emova_s_test_set_reads_alike_in_each_form(shards, tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(native_rows()))
    pd.DataFrame(native_rows()).to_csv(tmp_path / "a.csv")
    for source in (shards, tmp_path / "a.json", tmp_path / "a.csv", pd.DataFrame(native_rows())):
        found = emova.read_references(source)
        row = found.rows.loc[1, ["id", "question", "text", "emotion", "pitch"]].tolist()
        assert (found.is_emova, row) == (
            True,
            ["001", "今天天气怎么样", 'It\'s "很好"', "happy", "high"],
        )


def test_chinese_is_scored_by_character_in_either_script(shards):
    result = run_steps(
        "emova",
        references=shards,
        replies=pd.DataFrame({"id": [0, 1], "heard": ["今天天氣怎麼樣。", "今天天气"]}),
    )
    assert values(result)["question_cer"] == pytest.approx(3 / 14)


def test_an_endpoint_is_given_the_image_and_the_spoken_and_the_written_question(
    shards, scripted, tmp_path
):
    for item in ("000", "001"):
        write_audio(tmp_path / "asked" / f"{item}.flac")
    spoken = json.dumps({"user question text": "今天天气怎么样", "assistant response text": "好"})
    scripted.answer = lambda parts: spoken if len(parts) == 3 else "好"
    result = run_steps(
        "emova", references=shards, systems=scripted.system, question_audio=tmp_path / "asked"
    )
    kinds = {tuple(part["type"] for part in parts) for parts in scripted.asked}
    assert kinds == {("image_url", "text"), ("image_url", "input_audio", "text")}
    assert scripted.asked[0][0]["image_url"]["url"].startswith("data:image/png;base64,")
    assert (values(result)["question_cer"], values(result)["parse_rate"]) == (0, 1)


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng")
def test_a_function_hears_a_spoken_question_and_its_speech_is_transcribed(fresh_cache):
    calls = []

    def parrot(question, audio, image):
        calls.append(question)
        return (
            question
            if audio is None
            else {"text": "How many days are in a week?", "audio": (audio, 16_000)}
        )

    parrot.version = "1"
    references = pd.DataFrame(
        {"id": ["a"], "question": ["How many days are in a week?"], "language": "en"}
    )
    for _ in range(2):
        result = run_steps(
            "emova", references=references, systems=parrot, voice="espeak", asr=WHISPER
        )
    assert (calls, values(result)["speech_wer"] < 0.5) == ([references["question"][0], None], True)
    assert "synthetic voice" in messages(result, "not_comparable")


def test_a_failure_on_a_written_question_is_named_though_the_spoken_one_worked(tmp_path):
    def reply(question, audio, image):
        if question == "Second?":
            raise RuntimeError("too hard")
        return "Yes."

    for item in "ab":
        write_audio(tmp_path / f"{item}.flac")
    references = pd.DataFrame({"id": ["a", "b"], "question": ["First?", "Second?"]})
    result = run_steps("emova", references=references, systems=reply, question_audio=tmp_path)
    [finding] = result.findings.query("kind == 'missing_predictions'").itertuples()
    assert ("too hard" in finding.message, list(finding.clips)) == (True, ["b"])


def test_unmatched_ids_and_missing_audio_are_named_before_any_request(scripted, tmp_path, capsys):
    replies = pd.DataFrame(
        {"id": ["q1", "q2", "q99"], "text": "Yes", "audio": [str(tmp_path / "gone.wav"), "", ""]}
    )
    options = {
        "references": DIALOGUES / "demo-dialogues.csv",
        "replies": replies,
        "judge": scripted.system,
    }
    with pytest.raises(tonebench.InputError, match=r"audio of replies for q1 \("):
        run_steps("emova", **options)
    assert not scripted.asked
    scripted.answer = lambda _: 401
    with pytest.raises(tonebench.InputError, match="401"):
        run_steps("emova", **options, skip_unreadable=True, asr=WHISPER)
    before = capsys.readouterr().err.partition("to make")[0]
    assert all(
        part in before for part in ("no known item: q99", "no reply: q1, q2", "missing for 6 ids")
    )


def test_degraded_speech_has_more_errors_and_the_same_text_scores(scripted, tmp_path):
    careful = pd.read_csv(DIALOGUES / "replies.csv").query("system == 'simulated-careful'")
    for row in careful.itertuples():
        clean = read_audio(DIALOGUES / row.audio).samples
        noise = np.random.default_rng(0).normal(0, 2 * clean.std(), len(clean))
        write_audio(tmp_path / "clean" / f"{row.id}.wav", clean)
        write_audio(tmp_path / "noisy" / f"{row.id}.wav", (clean + noise) * (row.id != "q1") / 2)
    scripted.answer = lambda content: json.dumps(
        {"score": len(content) % 10, "emotion": 1, "pitch": 0}
    )
    replies = dict.fromkeys(("clean", "noisy"), careful.drop(columns=["system", "audio"]))
    options = {
        "references": DIALOGUES / "demo-dialogues.csv",
        "judge": scripted.system,
        "asr": WHISPER,
    }
    result = run_steps("emova", replies=replies, reply_audio=tmp_path, **options)
    clean, noisy = (values(result, system=name) for name in replies)
    assert noisy["speech_wer"] > clean["speech_wer"] + 0.2
    same = ("judge_text_in", "judge_speech_in", "emotion_judged", "emotion_matched", "question_wer")
    assert [clean[name] for name in same] == [noisy[name] for name in same]
    silent = result.measures.query(
        "system == 'noisy' and id == 'q1' and metric == 'judge_end_to_end'"
    )
    assert silent[["value", "status"]].to_numpy().tolist() == [[0, "missing"]]
    assert "data:audio/mpeg" in result.details().html


def spoken(replies):
    return emova.check(
        emova.read_references(replies[["id", "dialogue"]]), emova.read_replies(replies, None, None)
    )


def test_pitch_is_measured_within_each_voice(tmp_path):
    rows = [
        (
            f"{voice}{n}",
            f"{voice}{n}",
            voice,
            pitch,
            str(write_audio(tmp_path / f"{voice}{n}.wav", tone(hertz * step))),
        )
        for voice, hertz in (("a", 110), ("b", 220))
        for n, (pitch, step) in enumerate(
            [("low", 0.85), ("normal", 1), ("normal", 1.02), ("high", 1.2)]
        )
    ]
    replies = pd.DataFrame(rows, columns=["id", "dialogue", "voice", "pitch", "audio"])
    apart, together = (
        emova.pitch_control(spoken(own)) for own in (replies, replies.drop(columns="voice"))
    )
    assert (apart.scores["value"].item(), together.scores["value"].item() < 0.7) == (1, True)
    assert together.findings[0].kind == "one_voice"


def test_near_duplicates_of_training_questions_are_named():
    training = pd.DataFrame(
        {"id": [1, 2], "question": ["what is the capital of france", "Who is it?"]}
    )
    part = emova.near_duplicates(
        *map(emova.read_references, (DIALOGUES / "demo-dialogues.csv", training))
    )
    assert part.findings[0].clips == ("q1",)


def test_real_emotions_are_recognised_and_shuffled_requests_give_chance(real_corpus, int8):
    ravdess = tonebench.load(real_corpus("ravdess")).clips.query(
        "label in ['angry', 'happy', 'neutral', 'sad']"
    )
    replies = ravdess.rename(columns={"path": "audio", "label": "emotion", "speaker": "dialogue"})
    replies = replies[["id", "audio", "emotion", "dialogue"]]
    speech = balanced_sample(tonebench.load(real_corpus("crema-d")).clips, 200, seed=0)
    recogniser = emova.open_recogniser(f"probe:{WHISPER}", speech)
    shuffled = replies.assign(emotion=np.random.default_rng(0).permutation(replies["emotion"]))
    real, chance = (
        emova.emotion_control(spoken(own), recogniser).scores.iloc[-1]
        for own in (replies, shuffled)
    )
    assert (real["metric"], real["low"] > 0.45) == ("emotion_control", True)
    assert chance["value"] == pytest.approx(0.25, abs=0.06)
