"""Answers are scored as a model's chat template writes them. The templates here are stand-ins."""

import pytest
import torch
import transformers
from tokenizers import pre_tokenizers

from tests.models.tiny_llms import save_tiny_llm
from tests.support import tone
from tonebench.models.chat import Request
from tonebench.models.language_model import LanguageModel, LocalChat

END_OF_TEXT = "<|end_of_text|>"


def with_template(folder, user, assistant, prompt, last=""):
    """A tiny text model whose template puts a turn's words where its form has an asterisk."""
    save_tiny_llm(folder, "text", END_OF_TEXT)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens(["<end_of_turn>", "<|user|>"], special_tokens=True)
    tokenizer.chat_template = (
        "{% for turn in messages %}"
        f"{{{{ ({user!r} if turn.role == 'user' else {assistant!r}).replace('*', turn.content) }}}}"
        "{% endfor %}"
        f"{{{{ {prompt!r} if add_generation_prompt else {last!r} }}}}"
    )
    tokenizer.save_pretrained(folder)
    return LanguageModel(str(folder), takes_audio=False)


GEMMA = ("user\n*<end_of_turn>\n", "model\n*<end_of_turn>\n", "model\n")
LAYOUTS = {
    "a token of its own ends a turn": (GEMMA, "sad<end_of_turn>"),
    "the end of text follows that token": ((*GEMMA, END_OF_TEXT), "sad<end_of_turn>"),
    "the user's mark ends a turn": (("<|user|>*", "bot:*", "bot:"), "sad<|user|>"),
    "a space opens an answer": (("[*]", f" *{END_OF_TEXT}", ""), f" sad{END_OF_TEXT}"),
    "empty reasoning opens an answer": (
        ("*\n", "bot:<think></think>*<|im_end|>", "bot:"),
        "<think></think>sad<|im_end|>",
    ),
    "the prompt opens the reasoning": (
        ("*\n", "bot:*<|im_end|>", "bot:<think>"),
        "</think>sad<|im_end|>",
    ),
    "no token ends a turn": (("Q: *\n", "A:\n*\n", "A:\n"), f"sad{END_OF_TEXT}"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_likelihood_is_of_the_answer_as_the_template_writes_it(tmp_path, layout):
    forms, written = LAYOUTS[layout]
    model = with_template(tmp_path, *forms)
    request = Request("Which?", choices=("sad",))
    prompt = model._inputs([request])["input_ids"][0].tolist()
    answer = model._tokenizer.encode(written, add_special_tokens=False)
    labels = torch.tensor([[-100] * len(prompt) + answer])
    loss = model.network(torch.tensor([prompt + answer]), labels=labels).loss.item()
    [reply] = model.likelihoods([request])
    assert reply.log_likelihoods == pytest.approx([-loss * len(answer)], abs=1e-3)


@pytest.mark.parametrize(
    ("family", "end"),
    [
        ("qwen2_audio", "<|im_end|>"),
        ("audioflamingo3", "<|im_end|>"),
        ("qwen2_5_omni", "<|im_end|>"),
        ("voxtral", "</s>"),
    ],
)
def test_each_speech_family_is_scored_and_trained_to_the_end_of_its_turn(tmp_path, family, end):
    model = LanguageModel(save_tiny_llm(tmp_path, family, END_OF_TEXT), takes_audio=True)
    [scored] = model.score_answers([Request("Which?", audio=tone)], ["sad"])
    assert len(scored.losses) == 4
    assert model._encode_answer("sad")[-1] == model._tokenizer.convert_tokens_to_ids(end)


def test_an_answer_gets_no_space_that_it_lacks_after_the_prompt(tmp_path):
    with_template(tmp_path, *GEMMA)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    tokenizer.backend_tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
    tokenizer.save_pretrained(tmp_path)
    model = LanguageModel(str(tmp_path), takes_audio=False)
    assert model._tokenizer.decode(model._tokenizer.encode("sad")) == " sad"
    assert model._tokenizer.decode(model._encode_answer("sad")) == "sad<end_of_turn>"


def test_a_reply_stops_at_the_end_of_its_turn(tmp_path):
    model = with_template(tmp_path, *GEMMA)
    end = torch.tensor(model._tokenizer.convert_tokens_to_ids("<end_of_turn>"))
    model.network.lm_head.register_forward_hook(lambda *call: call[-1].index_fill(-1, end, 99))
    [reply] = model.generate([Request("Which?", max_tokens=4)])
    assert not reply.cut_off


def test_likelihoods_that_ran_to_the_end_of_text_are_not_served_from_the_cache(
    tmp_path, fresh_cache
):
    model = with_template(tmp_path, *GEMMA)
    requests = [Request("Which?", choices=("angry", "sad"))]
    [right] = model.likelihoods(requests)

    earlier = LanguageModel(str(tmp_path), takes_audio=False)
    earlier.recipe.pop("answers", None)
    earlier.likelihoods = lambda _: [right._replace(log_likelihoods=(0.0, 0.0))]
    LocalChat(earlier, 1).ask(requests, "earlier")
    assert LocalChat(model, 1).ask(requests, "later") == [right]
