import numpy as np
import pandas as pd
import pytest
import sacrebleu
import torch
from hypothesis import given
from hypothesis import strategies as st
from nltk.translate.meteor_score import meteor_score
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.protocols.multidialog.helpers import FACES, graded, reasons, table
from tests.support import WHISPER, messages, values, write_audio
from tonebench import InputError
from tonebench.metrics import language
from tonebench.models.perplexity import PerplexityModel

GPT = "distilbert/distilgpt2"
SENTENCES = st.lists(st.sampled_from(["a", "b", "c", "D", "e", ",", "it's"]), max_size=9).map(
    " ".join
)


@pytest.fixture(scope="module")
def wordnet():
    try:
        return language.wordnet()
    except InputError:
        pytest.skip("needs WordNet")


@pytest.fixture(scope="module")
def chat(real_sample):
    """Each turn, with the one before it as a system's reply."""
    rows = pd.read_json(real_sample("topical-chat") / "test_freq.jsonl", lines=True)
    texts = rows["value"].str.split().str.join(" ")
    texts = texts.str.replace("\u2019", "'").str.replace("\u201c", '"')  # one turn has curly quotes
    return table(text=texts, dialogue=rows["conv_id"]), table(text=np.roll(texts, 1))


def test_bleu_and_meteor_equal_sacrebleu_and_nltk_on_topical_chat(chat, wordnet):
    references, replies = chat
    result = graded(references, replies)
    found, sides = values(result), (replies["text"].tolist(), [references["text"].tolist()])
    assert found["bleu"] == pytest.approx(sacrebleu.corpus_bleu(*sides).score / 100, abs=1e-9)
    unigrams = sacrebleu.BLEU(max_ngram_order=1).corpus_score(*sides)
    assert found["bleu_1"] == pytest.approx(unigrams.score / 100, abs=1e-9)
    words = zip(*(side["text"].map(language.words) for side in chat), strict=True)
    theirs = [meteor_score([true], reply, wordnet=wordnet) for true, reply in words]
    assert found["meteor"] == pytest.approx(np.mean(theirs), abs=1e-12)
    assert values(result, system="(another turn)")["f1"] < found["f1"]
    assert set(result.scores["groups"]) == {100}


def test_perplexity_equals_a_plain_loop_on_topical_chat(chat):
    references, replies = (side[:20] for side in chat)
    model, tokenizer = AutoModelForCausalLM.from_pretrained(GPT), AutoTokenizer.from_pretrained(GPT)
    with torch.no_grad():
        each = (
            tokenizer(tokenizer.eos_token + t, return_tensors="pt").input_ids
            for t in replies["text"]
        )
        losses = np.array([model(ids, labels=ids).loss.item() for ids in each])
    found = values(graded(references, replies, language_model=GPT))
    assert found["log_perplexity"] == pytest.approx(losses.mean(), rel=1e-5)
    assert found["perplexity"] == pytest.approx(np.exp(losses).mean(), rel=1e-4)


def test_yes_scores_the_same_alone_and_beside_a_long_sentence(monkeypatch, tmp_path):
    losses = []
    for number, texts in enumerate((["Yes"], ["Well, " * 60, "Yes", "word " * 1100])):
        monkeypatch.setenv("TONEBENCH_CACHE", str(tmp_path / str(number)))
        losses.append(PerplexityModel(GPT).losses(texts))
    assert np.isfinite(losses[1]).all()
    assert losses[0][0] == pytest.approx(losses[1][1], rel=1e-5)


def test_only_the_logarithm_of_perplexity_has_an_interval_and_a_test():
    texts = ["Yes", "I think so", "Not at all", "Maybe later"]
    replies = table(text=texts).assign(system="a"), table(text=texts[::-1]).assign(system="b")
    result = graded(table(text=texts), pd.concat(replies), language_model=GPT)
    with_interval = set(result.scores.dropna(subset="low")["metric"])
    for metrics in (with_interval, set(result.comparisons["metric"])):
        assert metrics & {"log_perplexity", "perplexity"} == {"log_perplexity"}


def test_empty_replies_are_counted_apart():
    references = table(text=["Yes"] * 4)
    result = graded(references, table(text=["Yes", "", "..."]), language_model=GPT)
    found = values(result)
    assert (found["empty_replies"], found["f1"]) == (0.75, 0.25)
    assert found["log_perplexity"] == pytest.approx(PerplexityModel(GPT).losses(["Yes"])[0])
    assert result.scores.query("metric == 'perplexity'")["n"].iloc[0] == 1


def test_windows_quotes_score_like_the_clean_text():
    clean = ["I'm sure it's \"fine\" now", "Don't you think so, my friend?"]
    odd = [
        text.replace("'", "\x92").replace('"f', "\x93f").replace('e"', "e\x94") for text in clean
    ]
    scores = [
        values(graded(table(text=true), table(text=said), language_model=GPT))
        for true, said in ((clean, clean), (odd, clean), (clean, odd))
    ]
    assert scores[0] == scores[1] == scores[2]
    assert scores[0]["bleu"] == pytest.approx(1)


def test_meteor_knows_synonyms_and_its_penalty(wordnet):
    meteor = language.open_meteor()
    assert meteor(*[["one", "two", "three", "four"]] * 2) == 0.9921875
    assert meteor(["a", "car"], ["a", "auto"]) > meteor(["a", "cat"], ["a", "auto"])


def test_without_wordnet_meteor_says_how_to_get_it_and_the_rest_run(monkeypatch, tmp_path):
    monkeypatch.setenv("WNSEARCHDIR", str(tmp_path))
    result = graded(table(text=["a b", "c"]), table(text=["a b", "d"]))
    assert "nltk.downloader wordnet" in reasons(result)["meteor"]
    assert "meteor" not in values(result)
    assert values(result)["f1"] == 0.5
    assert "Not measured: METEOR. METEOR needs WordNet" in str(result)


@given(st.lists(st.tuples(SENTENCES, SENTENCES), min_size=1, max_size=6))
def test_bleu_from_counts_is_sacrebleu_s(pairs):
    replies, references = zip(*pairs, strict=True)
    ours = language.bleu(language.bleu_counts(replies, references).sum(axis=0))
    assert ours == pytest.approx(sacrebleu.corpus_bleu(replies, [references]).score / 100)


@given(SENTENCES.map(language.words), SENTENCES.map(language.words))
def test_f1_is_symmetric_and_saying_it_twice_halves_variety(first, second):
    assert 0 <= language.overlap_f1(first, second) == language.overlap_f1(second, first) <= 1
    if first:
        assert language.overlap_f1(first, first[::-1]) == 1
        assert language.distinct([first] * 2, 1) == language.distinct([first], 1) / 2


def test_speech_is_scored_by_its_transcript_and_never_by_its_text(tmp_path):
    texts = ["The new player scored twice.", "We moved here three years ago."]
    real = [FACES / "real-d1_2.mkv", FACES / "real-d3_2.mkv"]
    references = table(text=texts, audio=real)
    silence = write_audio(tmp_path / "quiet.wav", np.zeros(16_000))
    replies = {"spoken": table(text=texts, audio=[silence, real[0]]), "written": table(text=texts)}
    result = graded(references, replies, asr=WHISPER)
    spoken = values(result, system="spoken")
    assert (spoken["f1"] < 0.2, spoken["empty_replies"]) == (True, 0.5)
    assert values(result, system="written")["f1"] == 1
    assert values(result, system="(reference)")["f1"] > 0.5
    assert "spoken is audio; written is text" in messages(result, "mixed_modalities")
    assert "not like for like: audio against text" in result.details().html

    deaf = graded(references, replies, asr=str(tmp_path / "absent"))
    assert set(deaf.scores.query("metric == 'f1'")["system"]) == {"written", "(another turn)"}
    assert "no model folder absent" in messages(deaf, "not_measured")
    assert str(tmp_path) not in deaf._record.to_json()


def test_a_model_that_cannot_read_is_refused_and_costs_only_perplexity():
    result = graded(table(text=["a", "b"]), table(text=["a", "c"]), language_model=WHISPER)
    assert "needs a causal model" in reasons(result)["perplexity"]
    assert values(result)["distinct_1"] == 1


def test_bleu_has_no_interval_where_it_is_only_smoothing():
    references = table(text=[f"we saw {n} of them there" for n in range(30)])
    replies = table(text=[f"we {'also ' * (n % 3)}have none of those" for n in range(30)])
    result = graded(references, replies)
    lows = result.scores.query("system == 'replies'").set_index("metric")["low"]
    assert (np.isnan(lows["bleu"]), lows["bleu_1"] > 0) == (True, True)
    assert "BLEU-4 has no interval for replies" in messages(result, "no_interval")


def test_bleu_has_a_wide_interval_from_a_few_matches():
    references = table(text=[f"we saw {n} of them there" for n in range(30)])
    replies = table(text=[f"we saw {n % 3} of those" for n in range(30)])
    scores = graded(references, replies).scores.query("system == 'replies'")
    bleu = scores.set_index("metric").loc["bleu"]
    assert 0 < bleu["low"] < bleu["value"] < bleu["high"] / 1.5
