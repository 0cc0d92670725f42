"""The real client against scripted servers on loopback."""

import base64
import io
import json
import shutil
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace
from unittest.mock import ANY

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import tonebench
from tests.support import (
    FIXTURES,
    messages,
    run_command,
    run_steps,
    serving,
    spoil_cached_replies,
    values,
)
from tonebench.models import endpoint
from tonebench.models.chat import Request
from tonebench.models.completion import read_completion
from tonebench.models.request_fields import read_set_fields
from tonebench.systems import prompted
from tonebench.systems.registry import open_systems

KEY = "sk-test-0123456789"


def completion(content, ending="stop"):
    return 200, {"choices": [{"message": {"content": content}, "finish_reason": ending}]}


def by_pitch(body):
    sound = base64.b64decode(body["messages"][0]["content"][0]["input_audio"]["data"])
    samples, rate = soundfile.read(io.BytesIO(sound))
    hertz = np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples)
    return completion(f"FINAL_LABEL: {'angry' if hertz < 200 else 'sad'}")


@pytest.fixture
def server(monkeypatch, fresh_cache):
    """`script` maps a request's number, from 0, to its answer or to a function that gives it."""
    state = SimpleNamespace(script={}, usual=by_pitch, bodies=[], times=[], busy=0, busiest=0)
    lock = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            with lock:
                answer = state.script.get(len(state.bodies), state.usual)
                state.bodies.append(body)
                state.times.append(time.monotonic())
                state.key, state.busy = self.headers["Authorization"], state.busy + 1
                state.busiest = max(state.busiest, state.busy)
            status, content, *headers = answer(body) if callable(answer) else answer
            with lock:
                state.busy -= 1
            self.send_response(status)
            for header in [("Content-Type", "application/json"), *headers]:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(json.dumps(content).encode())

    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setattr(endpoint, "FIRST_PAUSE_SECONDS", 0.01)
    with serving(Handler) as url:
        state.system = f"api:vendor/ears@{url}/v1"
        yield state


def ask(server, clips, options="+at-once=1"):
    return run_steps("voxemo", corpora=clips, systems=server.system + options, prompts="direct")


def accuracy(server, clips, options=""):
    result = tonebench.evaluate(clips, f"{server.system}+at-once=1{options}")
    return values(result)["accuracy"]


def test_requests_are_counted_first_bounded_and_never_made_twice(server, clips, capsys):
    server.usual = lambda body: time.sleep(0.05) or by_pitch(body)
    result = ask(server, clips, "+at-once=3")
    assert "api:vendor/ears: 24 requests to make" in capsys.readouterr().err
    assert (values(result)["accuracy"], server.busiest, server.key) == (1, 3, f"Bearer {KEY}")
    assert values(tonebench.evaluate(clips, server.system))["accuracy"] == 1
    assert len(server.bodies) == 24


def test_a_new_parser_needs_no_requests(server, clips, monkeypatch):
    ask(server, clips)
    monkeypatch.setattr(prompted, "parse_label", lambda *_: "sad")
    assert (values(ask(server, clips))["accuracy"], len(server.bodies)) == (0.5, 24)


def test_429_500_and_a_time_out_are_retried_and_retry_after_is_honoured(server, clips):
    server.script = {
        1: (429, {}, ("Retry-After", "1")),
        3: (500, {}),
        5: lambda body: time.sleep(2) or by_pitch(body),
    }
    assert values(ask(server, clips, "+at-once=1+timeout=1"))["accuracy"] == 1
    assert len(server.bodies) == 27
    assert server.times[2] - server.times[1] >= 1


def test_failures_are_counted_and_retried_by_the_next_run_and_a_cut_off_label_is_not_read(
    server, clips
):
    faults = [completion(None), (200, {"error": "none"}), (500, {})]
    twice = [fault for fault in faults for _ in range(2)]
    server.script = dict(enumerate([*twice, completion("FINAL_LABEL: sad", "length")], start=1))
    first = ask(server, clips, "+at-once=1+retries=1")
    assert first.predictions["status"].value_counts().to_dict() == {
        "ok": 20,
        "failed": 3,
        "unparsed": 1,
    }
    assert values(first)["parse_failure"] == pytest.approx(1 / 24)
    assert "failed 3 requests" in messages(first, "system_failed")
    assert "in 1 reply" in messages(first, "replies_cut_off")
    assert values(ask(server, clips))["coverage"] == pytest.approx(23 / 24)
    assert len(server.bodies) == 27 + 3


PASSING_FAULTS = {
    "empty": completion(""),
    "blank": completion(" \n"),
    "error": completion("FINAL_LABEL: sad", "error"),
    "aborted": completion("FINAL_", "abort"),
    "error in the body": (200, {"error": {"code": 502, "message": "upstream"}}),
    "error in the choice": (200, {"choices": [{"message": {"content": "F"}, "error": "lost"}]}),
    "no completion": (200, "<html>Busy</html>"),
}


@pytest.mark.parametrize("fault", PASSING_FAULTS)
def test_a_fault_under_http_200_is_retried_and_a_perfect_model_scores_1(server, clips, fault):
    server.script = dict.fromkeys([1, 5, 9], PASSING_FAULTS[fault])
    assert (accuracy(server, clips), len(server.bodies)) == (1, 27)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (completion("FINAL_LABEL: sad", "content_filter"), "withheld"),
        ((200, {"choices": [{"message": {"content": "", "refusal": "No."}}]}), "a refusal (No.)"),
        (completion("", "length"), "+tokens raises"),
        ((200, {"error": {"code": 400, "message": "too long"}}), "too long"),
    ],
)
def test_a_withheld_reply_is_a_failure_that_only_the_next_run_asks_again(
    server, clips, answer, cause
):
    server.script = {1: answer}
    first = tonebench.evaluate(clips, server.system)
    assert (cause in messages(first, "system_failed"), len(server.bodies)) == (True, 24)
    assert (accuracy(server, clips), len(server.bodies)) == (1, 25)


def test_clips_that_always_get_an_empty_reply_do_not_stop_a_rerun(server, clips):
    server.script, server.usual = {0: by_pitch}, completion("")
    assert [accuracy(server, clips, "+retries=0") for _ in range(2)] == [1 / 24] * 2
    assert len(server.bodies) == 24 + 23


def test_a_lone_surrogate_spoils_neither_its_reply_nor_a_later_run(server, clips):
    server.usual = completion("\ud83d\nFINAL_LABEL: sad")
    assert [accuracy(server, clips) for _ in range(2)] == [0.5, 0.5]
    assert len(server.bodies) == 24


def test_of_replies_cached_in_format_1_only_the_bad_are_asked_again(server, clips, fresh_cache):
    accuracy(server, clips)
    spoil_cached_replies(fresh_cache, ["", " ", "FINAL_LA", "\ud83d\n{text}"])
    assert (accuracy(server, clips), len(server.bodies)) == (1, 24 + 3)


def test_a_finished_reply_without_a_label_is_the_model_s_answer_and_is_kept(server, clips):
    server.script = {1: completion("I cannot tell.")}
    assert [accuracy(server, clips) for _ in range(2)] == [23 / 24] * 2
    assert len(server.bodies) == 24


@pytest.mark.parametrize(
    ("answer", "cause", "requests"),
    [
        ((401, {"error": f"Wrong key {KEY}"}), "key in OPENAI_API_KEY was refused", 1),
        ((403, {"error": "Key limit exceeded"}), "was refused, or the account", 1),
        ((403, {"error": "Your input was flagged"}), "20 requests in a row.* by moderation", 20),
        ((500, {"error": "audio input is not supported"}), "takes no audio", 1),
        ((400, {"error": "ears is not a multimodal model"}), "takes no audio", 2),
        ((404, {"error": f"no such model for {KEY}"}), "Check the model's name", 1),
        ((429, {"error": {"code": "insufficient_quota"}}), "account", 1),
        ((429, {}, ("Retry-After", "86400")), "pause of 86,400 s", 1),
        ((200, {"error": {"code": 401, "message": KEY}}), "OPENAI_API_KEY was refused", 1),
        (completion("", "length"), r"\+tokens raises", 3),
        ((400, {"error": "odd"}), "failed 3 requests in a row", 6),  # each also with no penalty
    ],
)
def test_a_hopeless_server_stops_the_run_at_once(server, clips, answer, cause, requests):
    server.usual = answer
    with pytest.raises(tonebench.InputError, match=cause) as raised:
        ask(server, clips, "+at-once=8")
    assert (len(server.bodies), KEY in str(raised.value)) == (requests, False)


def test_clips_that_are_always_refused_do_not_stop_a_rerun(server, clips):
    server.script, server.usual = {0: by_pitch}, (400, {"error": "filtered"})
    assert [values(ask(server, clips))["coverage"] for _ in range(2)] == [1 / 24] * 2


def test_a_server_that_goes_down_stops_the_run(server, clips):
    server.script, server.usual = {0: by_pitch}, (503, {})
    with pytest.raises(tonebench.InputError, match="failed 20 requests in a row"):
        ask(server, clips, "+at-once=1+retries=0")


def test_a_server_that_wants_the_newer_name_for_the_limit_gets_it(server, clips):
    server.script = {0: (400, {"error": "Use max_completion_tokens instead."})}
    assert values(ask(server, clips))["accuracy"] == 1
    assert "max_tokens" not in server.bodies[-1]


def provenance(result):
    [system] = result._record.provenance["systems"].values()
    return system


def refusal(message, **details):
    return 400, {"error": {"message": message, "type": "invalid_request_error", **details}}


def reasoning_model(body):
    # OpenAI's errors, as quoted in gabrii/Cursor-Azure-GPT-5#33 and in the tests of other clients.
    if "repetition_penalty" in body:
        return refusal("Unrecognized request argument supplied: repetition_penalty")
    if "max_tokens" in body:
        return refusal("'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
    if body.get("temperature", 1) != 1:
        return refusal("Unsupported value: 'temperature' does not support 0", param="temperature")
    return by_pitch(body)


def test_refused_fields_are_left_out_and_the_results_say_so_even_from_the_cache(server, clips):
    server.usual = reasoning_model
    for _ in range(2):
        result = ask(server, clips, "+retries=0")
        assert (values(result)["accuracy"], len(server.bodies)) == (1, 3 + 24)
        system = provenance(result)
        assert system["sent"] == [{"fields": {"max_completion_tokens": 48}, "replies": 24}]
        assert (system["temperature"], "not greedy" in system["method"]) == (None, True)
        assert "24 replies" in messages(result, "not_greedy")


def test_fields_are_set_and_dropped_and_such_replies_are_cached_apart(server, clips):
    ask(server, clips)
    options = "+set=reasoning_effort=low|seed=3|chat_template_kwargs.enable_thinking=false"
    result = ask(server, clips, options + "+drop=max_tokens|repetition_penalty")
    fields = {"temperature": 0, "reasoning_effort": "low", "seed": 3}
    fields["chat_template_kwargs"] = {"enable_thinking": False}
    assert server.bodies[47] == fields | {"model": "vendor/ears", "messages": ANY}
    assert provenance(result)["sent"] == [{"fields": fields, "replies": 24}]
    assert not messages(result, "not_greedy")


def test_a_field_that_the_user_set_is_never_left_out(server, clips):
    server.usual = reasoning_model
    with pytest.raises(tonebench.InputError, match="'temperature' does not support"):
        ask(server, clips, "+set=temperature=0")
    assert all(body["temperature"] == 0 for body in server.bodies)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("+set=seed", "FIELD=VALUE"),
        ("+set=a=1|a.b=2", "a.b twice"),
        ("+set=stop=[1", "not valid JSON"),
        ("+set=stream=true", "cannot change"),
        ("+set=max_tokens=9", "with .tokens"),
        ("+drop=temprature", "takes repetition_penalty"),
        ("+set=temperature=1+drop=temperature", "in both"),
    ],
)
def test_faulty_fields_are_refused_before_any_request(server, options, cause):
    with pytest.raises(tonebench.InputError, match=cause):
        open_systems(server.system + options)


@given(
    st.dictionaries(st.sampled_from("abc"), st.integers() | st.booleans() | st.none(), min_size=1)
)
def test_set_fields_keep_their_values(fields):
    text = "|".join(f"outer.{name}={json.dumps(value)}" for name, value in fields.items())
    assert read_set_fields(text) == {"outer": fields}


def test_vllm_is_told_to_apply_no_penalty(server, clips):
    # ChatCompletionRequest.to_sampling_params in vLLM's protocol.py: a request without a penalty
    # gets the model's own. A clip that is refused for another reason must not change that.
    def vllm(body):
        return by_pitch(body) if body.get("repetition_penalty", 1.1) == 1 else completion("Sa d")

    server.script, server.usual = dict.fromkeys([0, 1], refusal("Too long.")), vllm
    result = ask(server, clips)
    assert result.predictions["status"].value_counts().to_dict() == {"ok": 23, "failed": 1}
    assert provenance(result)["method"].endswith("with greedy decoding")


def test_a_server_that_refuses_the_penalty_without_naming_it_is_asked_without(server, clips):
    # Mistral answers 422 to a field that it lacks: mistralai/platform-docs-public#7.
    server.usual = lambda body: (422, {}) if "repetition_penalty" in body else by_pitch(body)
    assert (accuracy(server, clips), len(server.bodies)) == (1, 25)


def test_replies_cached_with_no_penalty_are_kept_and_named(server, clips, fresh_cache):
    ask(server, clips)
    spoil_cached_replies(fresh_cache, [])
    result = ask(server, clips)
    assert "24 cached replies" in messages(result, "penalty_unknown")
    assert provenance(result)["sent"] == [{"fields": {"temperature": 0}, "replies": 24}]
    assert len(server.bodies) == 24


THOUGHTS = {
    # vLLM with a reasoning parser (vllm-project/vllm#17349), without one, and with a template that
    # writes the opening mark itself (vllm-project/vllm#34684).
    "hidden": completion(None, "length"),
    "marked": completion("<think>\nFINAL_LABEL: sad\nOr is it", "length"),
    "unmarked": completion("Thinking Process:\n1. Analyse the", "length"),
    # OpenAI's reasoning models, as many of their clients quote it.
    "refused": refusal("Could not finish because max_tokens or model output limit was reached."),
}


@pytest.mark.parametrize("thought", THOUGHTS)
def test_a_model_that_thinks_past_its_limit_stops_the_run_early(server, clips, thought):
    server.script = {0: by_pitch}
    server.usual = lambda body: time.sleep(0.02) or THOUGHTS[thought]
    with pytest.raises(tonebench.InputError, match=r"in \d of \d replies.* try \+tokens=4096"):
        ask(server, clips)
    assert len(server.bodies) < 10


def test_reasoning_is_never_read_as_the_answer(server, clips):
    server.script = {1: THOUGHTS["marked"]}
    server.usual = completion("<think>FINAL_LABEL: angry\nNo.</think>\n\nSad.")
    result = ask(server, clips)
    assert result.predictions["status"].value_counts().to_dict() == {"ok": 23, "failed": 1}
    assert set(result.predictions["prediction"].dropna()) == {"sad"}
    assert "in 1 reply" in messages(result, "replies_cut_off")


def test_a_model_that_rambles_to_a_limit_that_the_user_chose_is_scored(server, clips):
    server.usual = THOUGHTS["unmarked"]
    assert values(ask(server, clips, "+tokens=48"))["parse_failure"] == 1


# OpenRouter's "Errors and Debugging" page. It sends the same under HTTP 200 once a reply has begun.
FLAGGED = {
    "error": {
        "code": 403,
        "message": "vendor/ears requires moderation. Your input was flagged.",
        "metadata": {"reasons": ["violence"], "flagged_input": "private words"},
    }
}


@pytest.mark.parametrize("status", [403, 200])
def test_clips_that_moderation_refuses_fail_alone_even_if_they_come_first(server, clips, status):
    server.script = dict.fromkeys([0, 1, 2, 3, 9], (status, FLAGGED))
    result = ask(server, clips)
    assert result.predictions["status"].value_counts().to_dict() == {"ok": 19, "failed": 5}
    assert "refusal by moderation" in messages(result, "system_failed")
    assert "private words" not in messages(result, "system_failed")


def test_the_reply_of_a_model_that_speaks_is_its_transcript():
    # openai/types/chat/chat_completion_audio.py
    message = {"content": None, "audio": {"data": "", "transcript": "Sad."}}
    assert read_completion(json.dumps({"choices": [{"message": message}]})).text == "Sad."


def test_a_killed_run_resumes_with_no_answered_request_repeated(server, clips, tmp_path):
    clips.to_csv(table := tmp_path / "clips.csv")
    program = (
        f"import tonebench; tonebench.evaluate({str(table)!r}, {server.system + '+at-once=1'!r})"
    )
    process = subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.DEVNULL)
    server.script = {10: lambda _: process.kill() or (500, {})}
    assert process.wait(120) != 0
    assert values(ask(server, clips))["accuracy"] == 1
    answered = [json.dumps(body) for body in [*server.bodies[:10], *server.bodies[11:]]]
    assert len(answered) == len(set(answered)) == 24


def test_the_key_and_the_url_are_in_no_output(server, clips, tmp_path, fresh_cache):
    clips.to_csv(table := tmp_path / "clips.csv")
    server.script = {1: completion(f"Your key is {KEY}"), 2: (400, {"error": f"bad for {KEY}"})}
    parameters = {"corpora": [str(table)], "systems": [server.system], "prompts": ["direct", "t"]}
    done = run_command(
        "run", "voxemo", "--params", json.dumps(parameters), "--out", tmp_path / "run"
    )
    assert done.returncode == 0, done.stderr
    files = [path for folder in (tmp_path / "run", fresh_cache) for path in folder.rglob("*")]
    written = (
        done.stdout + done.stderr + "".join(p.read_text("latin-1") for p in files if p.is_file())
    )
    assert "Your key is (key)" in written
    assert KEY not in written
    assert "127.0.0.1" not in written


@pytest.mark.parametrize(
    "url", [f"http://me:{KEY}@127.0.0.1:9/v1", f"http://127.0.0.1:9/v1?key={KEY}"]
)
def test_a_key_in_the_url_is_refused_without_repeating_it(clips, url):
    with pytest.raises(tonebench.InputError, match="no password and no query") as raised:
        tonebench.evaluate(clips, f"api:ears@{url}")
    assert KEY not in str(raised.value)


def test_a_reply_cached_in_format_1_is_not_paid_for_again(fresh_cache):
    shutil.copytree(FIXTURES / "replies-format-1", fresh_cache)
    chat = endpoint.Endpoint("ears", "http://127.0.0.1:9/v1", {"timeout": 1})
    chat.answer = lambda *_: pytest.fail("it was asked again")
    [reply] = chat.ask([Request("Which?", 48, "0" * 64)], "ears")
    assert (reply.text, reply.cut_off) == ("FINAL_LABEL: sad", False)


def test_predict_offers_the_classes_that_it_is_given(server, clips):
    with pytest.raises(tonebench.InputError, match="--classes angry"):
        tonebench.predict(clips["path"], server.system)
    rows = tonebench.predict(clips["path"], server.system, classes="angry,bored,sad")
    assert list(rows["prediction"]) == list(clips["label"])
    assert "bored" in json.dumps(server.bodies[0]).lower()
