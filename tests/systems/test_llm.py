import shutil
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import torch

import tonebench
from tests.models.tiny_llms import save_tiny_llm
from tests.support import WHISPER, make_clips, messages, run_steps, tone, write_audio
from tonebench.corpora.audit import audit_corpus
from tonebench.media.audio import read_audio
from tonebench.models.chat import Request
from tonebench.models.language_model import LanguageModel, LocalChat
from tonebench.models.transcriber import Transcriber
from tonebench.systems.registry import open_systems

FAMILIES = ["qwen2_audio", "audioflamingo3", "qwen2_5_omni", "voxtral"]
FAMILIES += ["qwen3_omni", "gemma3n", "glmasr"]
WITH_OWN_ADAPTER = ["phi4", "granite_speech"]
LORA = "+lora+projector+rate=1e-2+batch=4+tokens=22"


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return cache(lambda family: save_tiny_llm(tmp_path_factory.mktemp(family), family))


def requests(takes_audio, **options):
    sounds = [tone(150, 0.02), tone(400, 1.3), tone(900, 0.6)]
    return [
        Request(
            "Which?" + " Say." * n, audio=(lambda s=sound: s) if takes_audio else None, **options
        )
        for n, sound in enumerate(sounds)
    ]


@pytest.mark.parametrize("family", [*FAMILIES, *WITH_OWN_ADAPTER, "text"])
def test_batched_and_single_requests_agree(tiny, family):
    model = LanguageModel(tiny(family), takes_audio=family != "text")
    asked = requests(family != "text", max_tokens=8, choices=("a", "long one"))
    together = model.generate(asked)
    assert together == [model.generate([request])[0] for request in asked]
    assert len({reply.text for reply in together}) > 1
    for request, reply in zip(asked, model.likelihoods(asked), strict=True):
        alone = model.likelihoods([request])[0].log_likelihoods
        assert reply.log_likelihoods == pytest.approx(alone, abs=1e-3)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_hears_and_takes_an_adapter_on_its_language_model_alone(tiny, family, tmp_path):
    model = LanguageModel(tiny(family), takes_audio=True)
    sounds = [
        Request("Which?", audio=lambda h=hertz: tone(h), choices=("a",)) for hertz in (150, 2000)
    ]
    low, high = (reply.log_likelihoods[0] for reply in model.likelihoods(sounds))
    assert abs(low - high) > 1e-4
    clips = make_clips(tmp_path, speakers=2, takes=1)
    saved = tonebench.train(clips, f"llm:{tiny(family)}+lora+epochs=1", tmp_path / "saved")
    weights = safetensors.numpy.load_file(saved / "adapter_model.safetensors")
    assert len(weights) == 2 * 4 * 2  # layers, projections, and A and B
    assert all(
        8 in w.shape and w.any() and "audio_tower" not in name for name, w in weights.items()
    )


@pytest.mark.parametrize("family", WITH_OWN_ADAPTER)
def test_a_model_runs_with_the_adapter_that_is_published_for_speech(tiny, family, tmp_path):
    # transformers' pages phi4_multimodal and granite_speech: `speech-lora`, and one at the top.
    model = LanguageModel(tiny(family), takes_audio=True)
    asked = [Request("Which?", audio=lambda h=h: tone(h), choices=("a",)) for h in (150, 2000)]
    low, high = (reply.log_likelihoods[0] for reply in model.likelihoods(asked))
    assert abs(low - high) > 1e-4
    model.network.disable_adapters()
    assert abs(low - model.likelihoods(asked)[0].log_likelihoods[0]) > 1e-4

    folder = shutil.copytree(tiny(family), tmp_path / "partial")
    next(folder.rglob("adapter_model.safetensors")).unlink()
    with pytest.raises(tonebench.InputError, match=r"has no .*adapter_model"):
        LanguageModel(str(folder), takes_audio=True)
    with pytest.raises(tonebench.InputError, match="takes no second"):
        open_systems([f"llm:{tiny(family)}+lora"])


def test_a_template_that_writes_the_start_of_text_gets_no_second(tiny):
    # As ProcessorMixin.apply_chat_template does, in transformers' processing_utils.py.
    model = LanguageModel(tiny("gemma3n"), takes_audio=True)
    start = model._tokenizer.bos_token_id
    assert model._tokenizer("text")["input_ids"][0] == start
    assert (model._inputs(requests(True)[:1])["input_ids"] == start).sum() == 1


@pytest.mark.parametrize("family", ["qwen3_omni", "gemma3n"])
def test_a_projector_is_trained_with_the_adapter(tiny, family, tmp_path):
    clips = make_clips(tmp_path, speakers=2, takes=1)
    saved = tonebench.train(clips, f"llm:{tiny(family)}{LORA}+epochs=1", tmp_path / "saved")
    weights = safetensors.numpy.load_file(saved / "adapter_model.safetensors")
    assert any("audio" in name for name in weights)


def test_a_real_text_model_answers_and_prefers_the_right_choice():
    model = LanguageModel("HuggingFaceTB/SmolLM2-135M-Instruct", takes_audio=False)
    question = "What is the capital of France?"
    [reply] = model.generate([Request(question, max_tokens=12)])
    assert "Paris" in reply.text
    [scored] = model.likelihoods([Request(question, choices=("Paris", "Lisbon"))])
    assert scored.log_likelihoods[0] > scored.log_likelihoods[1]


def test_a_likelihood_is_the_model_s_own_loss_on_the_answer_alone(tiny):
    model = LanguageModel(tiny("text"), takes_audio=False)
    [request] = requests(False, choices=("sad",))[:1]
    prompt = model._inputs([request])["input_ids"][0].tolist()
    answer = model._tokenizer.encode("sad<|im_end|>", add_special_tokens=False)
    labels = torch.tensor([[-100] * len(prompt) + answer])
    loss = model.network(torch.tensor([prompt + answer]), labels=labels).loss.item()
    assert model.likelihoods([request])[0].log_likelihoods == pytest.approx(
        [-loss * len(answer)], abs=1e-3
    )


def test_likelihoods_never_fail_to_parse_and_long_clips_are_counted(tiny, clips):
    write_audio(Path(clips["path"][0]), tone(seconds=2.5))
    systems = [f"llm:{tiny('qwen2_audio')}+tokens=4{option}" for option in ("", "+likelihood")]
    result = run_steps("voxemo", corpora=clips, systems=systems, prompts=["direct", "t"])
    generated, scored = (rows for _, rows in result.predictions.groupby("system", sort=False))
    assert (set(generated["status"]), set(scored["status"])) == ({"unparsed"}, {"ok"})
    assert scored[["p_angry", "p_sad"]].sum(axis="columns").to_numpy() == pytest.approx(1)
    assert "first 2 s of 1 clip" in messages(result, "clips_cut")


def test_a_local_model_that_thinks_past_its_limit_stops_the_run(tiny, tmp_path, fresh_cache):
    # DeepSeek-R1's chat template ends its prompt with the mark that opens reasoning.
    template = shutil.copytree(tiny("text"), tmp_path / "thinker") / "chat_template.jinja"
    template.write_text(template.read_text() + "{% if add_generation_prompt %}<think>{% endif %}")
    chat = LocalChat(LanguageModel(str(template.parent), takes_audio=False), at_once=3)
    with pytest.raises(tonebench.InputError, match="in 3 of 3 replies"):
        chat.ask([Request(f"Clip {number}?", max_tokens=2) for number in range(9)], "It")


def test_an_adapter_learns_and_reloads_with_the_same_answers(tiny, clips, tmp_path):
    base = shutil.copytree(tiny("qwen2_audio"), tmp_path / "base")
    name = f"llm:{base}{LORA}+epochs=4+likelihood"
    [system] = open_systems([name])
    audited = audit_corpus(tonebench.load(clips)).clips
    before = system.fit(audited, 0).predict(audited)
    curve = system.provenance()["fits"][0]["curve"]
    assert curve[-1]["train_loss"] < 0.8 * curve[0]["train_loss"]
    saved = tonebench.train(clips, name, tmp_path / "saved")
    base.rename(tmp_path / "moved")
    with pytest.raises(tonebench.InputError, match=r"add \+base"):
        open_systems([saved])
    result = tonebench.evaluate(clips, f"{saved}+likelihood+base={tmp_path / 'moved'}")
    after = result.predictions.set_index("id").loc[audited["id"]]
    assert after["p_sad"].to_numpy() == pytest.approx(before["p_sad"].to_numpy(), abs=1e-4)
    assert "trained on 24 of these" in messages(result, "trained_on_test")


def test_adapters_fill_the_cross_corpus_matrix(tiny, tmp_path):
    corpora = {}
    for number, name in enumerate(("first", "second")):
        corpora[name] = make_clips(tmp_path / name, speakers=2).assign(
            speaker=lambda c, n=name: n + c["speaker"]
        )
        for row in corpora[name].itertuples():
            write_audio(
                tmp_path / name / "audio" / f"{row.id}.wav",
                tone(150 + 70 * number + 13 * row.Index, seed=row.Index + 50 * number),
            )
    options = {"prompts": "direct", "split": "speakers:2", "cross_corpus": True, "limit": 6}
    system = f"llm:{tiny('qwen2_audio')}{LORA}+epochs=1+likelihood"
    result = run_steps("voxemo", corpora=corpora, systems=system, **options)
    cells = result.scores.query("metric == 'uar'").dropna(subset="trained_on")
    assert set(zip(cells["trained_on"], cells["corpus"], cells["n"], strict=True)) == {
        (source, target, 6) for source in corpora for target in corpora
    }
    assert "Trained on first" in result.details().html


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng")
def test_whisper_hears_the_last_second_of_a_long_clip_and_invents_nothing_for_silence(tmp_path):
    subprocess.run(
        ["espeak-ng", "-s", "130", "-w", tmp_path / "a.wav", "Thank you for the water."], check=True
    )
    speech = read_audio(tmp_path / "a.wav").samples
    sounds = [np.concatenate([np.zeros(31 * 16_000), speech]), np.zeros(16_000), speech]
    paths = [str(write_audio(tmp_path / f"{n}.wav", sound)) for n, sound in enumerate(sounds)]
    clips = pd.DataFrame({"path": paths, "label": list("aba"), "language": "English"})
    long, silent, short = Transcriber(WHISPER).transcripts(
        audit_corpus(tonebench.load(clips)).clips
    )
    assert ("water" in long, silent, "water" in short) == (True, "", True)


@pytest.mark.parametrize(
    ("system", "cause"),
    [
        ("llm:{text}", "use cascade:"),
        ("cascade:{speech}", "is llm:"),
        ("llm:{speech}+epochs=2", r"only with \+lora"),
        ("llm:{speech}+lora+exposure=zero-shot", "follows from the split"),
        ("llm:{speech}+prompt=diret", "Did you mean 'direct'"),
        ("cascade:{text}+asr={text}", "need Whisper"),
        ("api:model", "MODEL@URL"),
    ],
)
def test_a_faulty_system_is_refused(tiny, system, cause):
    with pytest.raises(tonebench.InputError, match=cause):
        open_systems([system.format(text=tiny("text"), speech=tiny("qwen2_audio"))])
