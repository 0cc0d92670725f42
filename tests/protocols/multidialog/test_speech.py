from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

import tonebench
from tests.protocols.multidialog.helpers import graded, reasons, table
from tests.support import messages, tone, values, write_audio
from tonebench.corpora.audit import audit_corpus
from tonebench.media.audio import read_audio
from tonebench.models.speaker import SpeakerEncoder
from tonebench.protocols.multidialog.scoring import draw_partners

WAV2VEC = "facebook/wav2vec2-base-960h"


def test_a_stand_in_separates_the_speakers_of_ravdess(real_corpus):
    clips = (
        tonebench.load(real_corpus("ravdess")).clips.groupby("speaker").sample(3, random_state=0)
    )
    references = table(audio=clips["path"], speaker=clips["speaker"])
    result = graded(references, references[["id", "audio"]], speaker_model=WAV2VEC)
    assert values(result, system="(reference)")["speaker_auc"] >= 0.68
    assert values(result)["speaker_similarity"] == pytest.approx(1)
    assert f"{WAV2VEC}+layer=2 stands in for microsoft/wavlm-base-sv" in str(result)
    assert "SIM" not in str(result)


@pytest.fixture(scope="module")
def wavlm(tmp_path_factory):
    torch.manual_seed(0)
    sizes = {
        "hidden_size": 16,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "intermediate_size": 32,
    }
    sizes |= {"conv_dim": (8,) * 7, "num_conv_pos_embedding_groups": 2, "tdnn_dim": (8,) * 5}
    config = transformers.WavLMConfig(**sizes, use_weighted_layer_sum=True, initializer_range=0.5)
    model, folder = transformers.WavLMForXVector(config).eval(), tmp_path_factory.mktemp("wavlm")
    model.save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor(do_normalize=False).save_pretrained(folder)
    return model, str(folder)


def test_similarity_is_the_cosine_of_x_vectors_and_short_clips_are_counted(wavlm, tmp_path):
    model, folder = wavlm
    true, said = (
        [write_audio(tmp_path / f"{hertz}-{s}.wav", tone(hertz, s)) for s in lengths]
        for hertz, lengths in ((200, (1, 2, 3)), (900, (2, 0.35, 0.2)))
    )
    result = graded(table(audio=true), table(audio=said), speaker_model=folder)
    with torch.no_grad():
        one, two = (
            [model(torch.tensor(read_audio(p).samples)[None]).embeddings for p in side[:2]]
            for side in (true, said)
        )
    wanted = [*torch.cosine_similarity(torch.cat(one), torch.cat(two)).tolist(), np.nan]
    found = result.measures.query("metric == 'speaker_similarity'")["value"].tolist()
    assert found == pytest.approx(wanted, abs=1e-5, nan_ok=True)
    assert max(wanted[:2]) < 0.9999
    assert "1 reply of replies" in messages(result, "unscored")
    assert "two speakers" in reasons(result)["speaker_auc"]
    assert "the layers 0 to 2" in str(
        graded(table(audio=true), table(audio=said), speaker_model=f"{folder}+layer=9")
    )


def test_a_stand_in_s_vector_is_the_mean_of_that_layer(wavlm, clips):
    clip = audit_corpus(tonebench.load(clips)).clips[:1]
    samples = torch.tensor(read_audio(Path(clip["path"][0])).samples)[None]
    with torch.no_grad():
        layer = wavlm[0].wavlm(samples, output_hidden_states=True).hidden_states[1]
    np.testing.assert_allclose(
        SpeakerEncoder(f"{wavlm[1]}+layer=1").embed(clip), layer.mean(dim=1), atol=1e-4
    )


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("xyz")), min_size=1, max_size=9))
def test_a_partner_is_another_turn_of_the_right_speaker_and_of_another_dialogue_if_any(pairs):
    rows = pd.DataFrame(pairs, range(5, 5 + len(pairs)), ["speaker", "group"])
    for same in (None, True, False):
        chosen = draw_partners(rows, 0, same)
        for index, row in rows.iterrows():
            others = rows.drop(index)
            others = (
                others if same is None else others[(others["speaker"] == row["speaker"]) == same]
            )
            apart = others[others["group"] != row["group"]]
            allowed = (apart if len(apart) else others).index
            assert chosen[index] in allowed if len(allowed) else index not in chosen


def test_emotion_is_the_reference_s_label_as_any_recogniser_hears_it(tmp_path):
    def by_length(samples):
        return "anger" if len(samples) > 8000 else "sadness"

    long, short = (write_audio(tmp_path / f"{s}.wav", tone(seconds=s)) for s in (0.6, 0.3))
    references = table(
        emotion=["Angry", "Angry", "Angry", "Sad", ""], audio=[long] * 3 + [short] * 2
    )
    result = graded(references, table(audio=[long, short, "", short, long]), recognizer=by_length)
    found = values(result, system="replies")
    assert (found["emotion_accuracy"], found["emotion_uar"]) == (0.5, pytest.approx(2 / 3))
    assert values(result, system="(reference)")["emotion_uar"] == 1
    untrained = graded(references, table(audio=[long] * 5), recognizer="acoustic")
    assert "Set recognizer_corpus" in reasons(untrained)["emotion_uar"]


def test_a_recogniser_that_hears_one_emotion_is_flagged(tmp_path):
    audio = [write_audio(tmp_path / "reply.wav")] * 10
    references = table(emotion=["Angry", "Sad"] * 5)
    result = graded(references, table(audio=audio), recognizer=lambda samples: "sad")
    assert "says sad for 10 of the 10 replies" in messages(result, "recogniser_collapsed")
