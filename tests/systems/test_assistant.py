"""Live assistants and their judge, against a scripted server on loopback."""

import json
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

import pandas as pd
import pytest

from tests.support import messages, run_steps, serving, spoil_cached_replies, values, write_audio
from tonebench import InputError
from tonebench.models import endpoint

REFERENCES = pd.DataFrame({"id": ["a", "b"], "question": ["First?", "Second?"], "text": "Yes."})
# What OpenAI's audio models answer to text alone, as many of their clients quote it.
NEEDS_AUDIO = "This model requires that either input content or output modality contain audio."


@pytest.fixture
def server(monkeypatch, fresh_cache):
    """Each model gives what is in `script` under its name, and then its usual reply."""
    state = SimpleNamespace(script={"judge": [], "talker": []}, asked=[])
    usual = {"judge": '{"score": 10}', "talker": "Yes."}
    usual["listener"] = json.dumps({"assistant response text": "Yes."})

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            model = json.loads(body)["model"]
            state.asked.append(model)
            if model == "listener" and b"input_audio" not in body:
                self.send_response(400)
                self.end_headers()
                self.wfile.write(json.dumps({"error": {"message": NEEDS_AUDIO}}).encode())
                return
            script = state.script.get(model)
            text, ending = script.pop(0) if script else (usual[model], "stop")
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            choice = {"message": {"content": text}, "finish_reason": ending}
            self.wfile.write(json.dumps({"choices": [choice]}).encode())

    monkeypatch.setattr(endpoint, "FIRST_PAUSE_SECONDS", 0.01)
    with serving(Handler) as url:
        state.judge = f"api:judge@{url}/v1+at-once=1"
        state.talker = f"api:talker@{url}/v1+at-once=1"
        state.listener = f"api:listener@{url}/v1+at-once=1"
        yield state


@pytest.fixture
def spoken(tmp_path):
    for item in REFERENCES["id"]:
        write_audio(tmp_path / "questions" / f"{item}.flac")
    return tmp_path / "questions"


def graded(server, system, **options):
    return run_steps("emova", references=REFERENCES, systems=system, judge=server.judge, **options)


def statuses(result, metric):
    return result.measures.query("metric == @metric")["status"].tolist()


def test_each_question_keeps_the_status_of_its_own_call(server, spoken):
    calls = iter(["Yes.", OSError("written"), OSError("spoken"), "Yes."])

    def reply(question, audio, image):
        if isinstance(outcome := next(calls), Exception):
            raise outcome
        return outcome

    result = graded(server, reply, question_audio=spoken)
    assert statuses(result, "judge_text_in") == ["ok", "failed"]
    assert statuses(result, "judge_speech_in") == ["failed", "ok"]


def test_no_written_reply_is_missing_though_the_spoken_call_failed(server, spoken):
    def reply(question, audio, image):
        return {"First?": "Yes.", "Second?": None}[question]

    result = graded(server, reply, question_audio=spoken)
    assert statuses(result, "judge_text_in") == ["ok", "missing"]
    assert "written reply of" in messages(result, "missing_predictions")
    assert statuses(result, "judge_speech_in") == ["failed", "failed"]


def test_an_assistant_that_fails_every_written_question_scores_0_on_them(server, spoken):
    def reply(question, audio, image):
        return "Yes." if question is None else 1 / 0

    scores = values(graded(server, reply, question_audio=spoken))
    assert (scores["judge_text_in"], scores["judge_speech_in"]) == (0, 10)


def test_an_assistant_that_answers_only_speech_is_not_graded_on_writing(server, spoken):
    result = graded(
        server, lambda question, **_: None if question else "Yes.", question_audio=spoken
    )
    assert "judge_text_in" not in values(result)
    assert not messages(result, "missing_predictions")


def test_a_model_that_needs_audio_is_graded_on_speech_alone(server, spoken):
    result = graded(server, server.listener, question_audio=spoken)
    assert (values(result)["judge_speech_in"], "judge_text_in" in values(result)) == (10, False)
    assert "not graded on the written" in messages(result, "speech_only")
    with pytest.raises(InputError, match="Give it spoken questions"):
        graded(server, server.listener)


@pytest.mark.parametrize("model", ["talker", "judge"])
def test_an_empty_or_broken_reply_is_asked_again(server, model):
    server.script[model] = [("", "stop"), ('{"score": 0}', "error")]
    result = graded(server, server.talker)
    assert result.measures.query("metric == 'judge_text_in'")["reply"].tolist() == ["Yes."] * 2
    assert (values(result)["judge_text_in"], messages(result, "unscored")) == (10, "")


def test_a_reply_that_was_cut_off_is_named(server):
    server.script["talker"] = [("Well, on the one hand", "length")]
    assert "for 1 id" in messages(graded(server, server.talker), "replies_cut_off")


def test_reasoning_is_no_part_of_a_reply_or_a_verdict(server):
    server.script["talker"] = [("<think>No?</think>\nYes.", "stop")] * 2
    server.script["judge"] = [('<think>{"score": 0}</think>{"score": 10}', "stop"), ("{", "length")]
    result = graded(server, server.talker)
    assert set(result.measures["reply"].dropna()) == {"Yes."}
    assert values(result)["judge_text_in"] == 10
    assert "1 failed, one with no answer within the limit" in messages(result, "unscored")


def test_a_broken_verdict_cached_in_format_1_is_asked_again(server, fresh_cache):
    graded(server, lambda **_: "Yes.")
    asked = len(server.asked)
    spoil_cached_replies(fresh_cache, ['{"sco'] * asked)
    assert values(graded(server, lambda **_: "Yes."))["judge_text_in"] == 10
    assert len(server.asked) == 2 * asked


def test_a_lone_surrogate_is_replaced_also_where_json_escapes_it(server, spoken, tmp_path):
    server.script["judge"] = [(json.dumps({"reason": "\ud83d", "score": 10}), "stop")]

    def reply(question, audio, image):
        return "Yes \ud83d" if question else json.dumps({"assistant response text": "Yes \ud83d"})

    result = graded(server, reply, question_audio=spoken)
    result.save(tmp_path / "run")
    assert set(result.measures["reply"].dropna()) == {"Yes \N{REPLACEMENT CHARACTER}"}


def test_two_assistants_with_one_name_and_version_do_not_share_replies(server):
    class Parrot:
        version = "1"

        def __init__(self, words):
            self.words = words

        def __call__(self, question, audio, image):
            return self.words

    for words in ("Yes.", "No."):
        assert set(graded(server, Parrot(words)).measures["reply"].dropna()) == {words}


def test_a_function_s_empty_reply_is_not_cached(server, tmp_path):
    words = tmp_path / "words.txt"

    def reply(question, audio, image):
        return {"text": words.read_text()}

    reply.version = "1"
    for text, score in (("", 0), ("Yes.", 10)):
        words.write_text(text)
        assert values(graded(server, reply))["judge_text_in"] == score
