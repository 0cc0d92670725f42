"""Tiny models with the files of emotion2vec+ and SenseVoice, against FunASR's own `generate`."""

import json
from importlib.util import find_spec

import numpy as np
import pytest
import torch
import yaml

import tonebench
from tests.models.tiny_checkpoints import CLIPS, outputs
from tonebench import InputError, errors
from tonebench.models.audio_classifier import open_classifier

needs_funasr = pytest.mark.skipif(not find_spec("funasr"), reason="needs the funasr extra")
TOKENS = ["生气/angry", "unuse_0", "开心/happy", "其他/other", "难过/sad", "<unk>"]
TAGS = ["<|HAPPY|>", "<|SAD|>", "<|ANGRY|>", "<|NEUTRAL|>", "<|EMO_UNKNOWN|>"]
NO_DROP_PATH = {"start_drop_path_rate": 0.0, "end_drop_path_rate": 0.0}
AUDIO = {
    **NO_DROP_PATH,
    "feature_encoder_spec": "[(8, 10, 5)] + [(8, 3, 2)] * 4 + [(8,2,2)] + [(8,2,2)]",
    "extractor_mode": "layer_norm",
    "conv_pos_width": 15,
    "conv_pos_groups": 2,
    "conv_pos_depth": 2,
    "conv_pos_pre_ln": False,
    "prenet_depth": 1,
    "prenet_layerdrop": 0.0,
    "prenet_dropout": 0.1,
    "num_extra_tokens": 2,
    "init_extra_token_zero": True,
    "local_grad_mult": 1.0,
    "use_alibi_encoder": True,
    "alibi_scale": 1.0,
    "learned_alibi": False,
    "learned_alibi_scale": True,
    "learned_alibi_scale_per_head": True,
    "learned_alibi_scale_per_layer": False,
    "num_alibi_heads": 2,
    "model_depth": 2,
    "decoder": {
        "decoder_dim": 8,
        "decoder_groups": 2,
        "decoder_kernel": 3,
        "decoder_layers": 1,
        "projection_layers": 1,
        "projection_ratio": 2.0,
    },
}
EMOTION2VEC = {
    "model": "Emotion2vec",
    "model_conf": {
        **NO_DROP_PATH,
        **dict.fromkeys(["encoder_dropout", "attention_dropout", "activation_dropout"], 0.1),
        **dict.fromkeys(["post_mlp_drop", "dropout_input"], 0.1),
        "embed_dim": 16,
        "depth": 2,
        "num_heads": 2,
        "mlp_ratio": 2.0,
        "norm_eps": 1e-5,
        "norm_affine": True,
        "layer_norm_first": False,
        "normalize": True,
        "modalities": {"audio": AUDIO},
    },
    "tokenizer": "CharTokenizer",
    "tokenizer_conf": {"unk_symbol": "<unk>", "split_with_space": True},
    "scope_map": ["d2v_model.", "none"],
}
SENSEVOICE = {
    "model": "SenseVoiceSmall",
    "model_conf": {"length_normalized_loss": True, "sos": 1, "eos": 2, "ignore_id": -1},
    "encoder": "SenseVoiceEncoderSmall",
    "encoder_conf": {
        "output_size": 16,
        "attention_heads": 2,
        "linear_units": 32,
        "num_blocks": 2,
        "tp_blocks": 1,
    },
    "tokenizer": "SentencepiecesTokenizer",
    "tokenizer_conf": {"bpemodel": None, "unk_symbol": "<unk>", "split_with_space": True},
    "frontend": "WavFrontend",
    "frontend_conf": {"fs": 16_000, "n_mels": 8, "lfr_m": 7, "lfr_n": 6, "cmvn_file": None},
}


def save_settings(folder, config, **files):
    # The published files write this number in a way that PyYAML would read as text.
    (folder / "config.yaml").write_text(yaml.dump(config).replace("1.0e-05", "1e-05"))
    listed = {"init_param": "model.pt", "config": "config.yaml", **files}
    (folder / "configuration.json").write_text(json.dumps({"file_path_metas": listed}))


def auto_model(folder, **options):
    """FunASR's own way in. It makes random weights if there is no model.pt."""
    from funasr import AutoModel

    threads = torch.get_num_threads()
    offline = {"disable_update": True, "trust_remote_code": False, "disable_pbar": True}
    return AutoModel(
        model=str(folder), device="cpu", ncpu=threads, log_level="ERROR", **offline, **options
    )


@pytest.fixture
def emotion2vec(tmp_path):
    save_settings(tmp_path, EMOTION2VEC, tokenizer_conf={"token_list": "tokens.txt"})
    (tmp_path / "tokens.txt").write_text("\n".join(TOKENS), encoding="utf-8")
    weights = {"d2v_model._ema": {"steps": 1}}
    for name, tensor in auto_model(tmp_path).model.state_dict().items():
        if ".decoder." not in name:
            saved_name = name if name.startswith("proj.") else f"d2v_model.{name}"
            weights[saved_name] = tensor + 0.2 * torch.randn_like(tensor)
    torch.save({"model": weights}, tmp_path / "model.pt")
    return tmp_path


@pytest.fixture
def sensevoice(tmp_path):
    from sentencepiece import SentencePieceTrainer

    with (tmp_path / "pieces.model").open("wb") as file:
        SentencePieceTrainer.train(
            sentence_iterator=iter(["abc"]),
            model_writer=file,
            model_type="char",
            user_defined_symbols=TAGS,
            minloglevel=2,
        )
    rows = {"<AddShift>": np.linspace(-16, -12, 56), "<Rescale>": np.linspace(0.01, 0.05, 56)}
    lines = [f"{name}\n<LearnRateCoef> 0 [ {' '.join(map(str, rows[name]))} ]\n" for name in rows]
    (tmp_path / "am.mvn").write_text("".join(lines))
    files = {
        "tokenizer_conf": {"bpemodel": "pieces.model"},
        "frontend_conf": {"cmvn_file": "am.mvn"},
    }
    save_settings(tmp_path, SENSEVOICE, **files)
    weights = auto_model(tmp_path, seed=1).model.state_dict()
    weights["ctc.ctc_lo.bias"][3 : 3 + len(TAGS)] += 5  # trained, it always writes such a tag
    torch.save(weights, tmp_path / "model.pt")
    return tmp_path


@needs_funasr
def test_emotion2vec_equals_funasr(emotion2vec):
    model = open_classifier(str(emotion2vec))
    theirs = auto_model(emotion2vec)
    said = [theirs.generate(clip, extract_embedding=False)[0] for clip in CLIPS]
    np.testing.assert_allclose(outputs(model), [result["scores"] for result in said], atol=1e-6)
    assert not np.allclose(said[0]["scores"], said[1]["scores"], atol=1e-3)
    assert said[0]["labels"] == ["生气/angry", "开心/happy", "其他/other", "难过/sad", "<unk>"]
    assert model.labels == ["angry", "happy", "other", "sad", "unknown"]


@needs_funasr
def test_sensevoice_equals_funasr_at_the_place_of_the_emotion(sensevoice):
    model = open_classifier(str(sensevoice))
    theirs = auto_model(sensevoice, frontend_conf={"dither": 0.0})
    logits = []
    theirs.model.ctc.ctc_lo.register_forward_hook(lambda *call: logits.append(call[-1][0]))
    ids = [theirs.kwargs["tokenizer"].sp.piece_to_id(tag) for tag in TAGS]
    for clip, probabilities in zip(CLIPS, outputs(model), strict=True):
        text = theirs.generate(clip)[0]["text"]
        np.testing.assert_allclose(probabilities, logits[-1][1, ids].softmax(dim=0), atol=1e-6)
        assert TAGS[probabilities.argmax()] in text
    assert model.labels == ["happy", "sad", "angry", "neutral", "unknown"]
    np.testing.assert_array_equal(outputs(model), outputs(model))


@needs_funasr
@pytest.mark.parametrize("family", ["emotion2vec", "sensevoice"])
def test_it_is_evaluated_and_a_very_short_clip_is_padded(request, clips, family):
    folder = request.getfixturevalue(family)
    rows = tonebench.evaluate(clips, f"classifier:{folder}").predictions
    assert {"p_angry", "p_sad", "p_unknown"} <= set(rows)
    assert outputs(open_classifier(str(folder)), [CLIPS[0][:5]]).sum() == pytest.approx(1)


@needs_funasr
def test_a_head_that_funasr_would_leave_random_is_refused(emotion2vec):
    saved = torch.load(emotion2vec / "model.pt")
    del saved["model"]["proj.weight"]
    torch.save(saved, emotion2vec / "model.pt")
    with pytest.raises(InputError, match=r"would be random \(proj.weight\)"):
        open_classifier(str(emotion2vec)).start()
    (emotion2vec / "tokens.txt").write_text("\n".join(TOKENS[1:]), encoding="utf-8")
    with pytest.raises(InputError, match=r"proj.bias has the shape \(6,\)"):
        open_classifier(str(emotion2vec)).start()
    (emotion2vec / "tokens.txt").unlink()
    with pytest.raises(InputError, match="encoder alone"):
        open_classifier(str(emotion2vec))


@needs_funasr
@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("[(8, 10, 5)]", "[(8, len([]), 5)]", "as code"), ("Emotion2vec", "Paraformer", "Paraformer")],
)
def test_a_configuration_with_code_or_another_model_is_refused(emotion2vec, old, new, cause):
    path = emotion2vec / "config.yaml"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        open_classifier(str(emotion2vec)).start()


def test_a_missing_extra_gets_its_install_command(tmp_path, monkeypatch):
    save_settings(tmp_path, SENSEVOICE)
    monkeypatch.setattr(errors, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install 'tonebench\[funasr\]'"):
        open_classifier(str(tmp_path))
