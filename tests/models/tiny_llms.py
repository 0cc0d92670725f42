"""Each speech LLM's real processor and model classes, with tiny random weights."""

import base64
import copy
import json
from functools import partial

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

_TEXT = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "initializer_range": 0.2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "vocab_size": 356,
}
_WHISPER_AUDIO = {
    "d_model": 16,
    "encoder_layers": 1,
    "encoder_attention_heads": 2,
    "encoder_ffn_dim": 16,
}
_GENERIC_AUDIO = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
_SPECIAL_TOKENS = {
    "audio_token": "<|AUDIO|>",
    "audio_bos_token": "<|audio_bos|>",
    "audio_eos_token": "<|audio_eos|>",
    "image_token": "<|IMAGE|>",
    "video_token": "<|VIDEO|>",
    "vision_bos_token": "<|vision_bos|>",
    "vision_eos_token": "<|vision_eos|>",
}


def _template(audio):
    return (
        "{% for turn in messages %}<|im_start|>{% if turn.content is string %}{{ turn.content }}"
        "{% else %}{% for part in turn.content %}{{ part.text if part.type == 'text' else '"
        + audio
        + "' }}{% endfor %}{% endif %}<|im_end|>{% endfor %}<|im_start|>"
    )


def _tokenizer(end_of_text="<|im_end|>"):
    letters = {letter: n for n, letter in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}
    inner = Tokenizer(models.BPE(letters, []))
    inner.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    inner.decoder = decoders.ByteLevel()
    inner.add_special_tokens(
        ["<|pad|>", "<|im_start|>", "<|im_end|>", "<sound>", *_SPECIAL_TOKENS.values()]
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=inner,
        eos_token=end_of_text,
        pad_token="<|pad|>",
        extra_special_tokens=_SPECIAL_TOKENS,
    )


def _feature_extractor(seconds=2):
    return transformers.WhisperFeatureExtractor(feature_size=128, chunk_length=seconds)


def _text(folder, tokenizer):
    tokenizer.chat_template = _template("")
    tokenizer.save_pretrained(folder)
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**_TEXT))


def _qwen2_audio(folder, tokenizer):
    transformers.Qwen2AudioProcessor(_feature_extractor(), tokenizer).save_pretrained(folder)
    config = transformers.Qwen2AudioConfig(
        audio_config=_WHISPER_AUDIO | {"max_source_positions": 100},
        text_config=dict(_TEXT),
        audio_token_index=tokenizer.convert_tokens_to_ids("<|AUDIO|>"),
    )
    return transformers.Qwen2AudioForConditionalGeneration(config)


def _audioflamingo3(folder, tokenizer):
    processor = transformers.AudioFlamingo3Processor(
        _feature_extractor(), tokenizer, _template("<sound>")
    )
    processor.save_pretrained(folder)
    config = transformers.AudioFlamingo3Config(
        audio_config=_GENERIC_AUDIO | {"intermediate_size": 16, "max_source_positions": 100},
        text_config=dict(_TEXT),
        audio_token_id=tokenizer.convert_tokens_to_ids("<sound>"),
    )
    return transformers.AudioFlamingo3ForConditionalGeneration(config)


def _qwen2_5_omni(folder, tokenizer):
    """Saved as the whole model, as the published one is."""
    transformers.Qwen2_5OmniProcessor(
        transformers.Qwen2VLImageProcessor(),
        transformers.Qwen2VLVideoProcessor(),
        _feature_extractor(),
        tokenizer,
        _template("<|audio_bos|><|AUDIO|><|audio_eos|>"),
    ).save_pretrained(folder)
    ids = {name: tokenizer.convert_tokens_to_ids(mark) for name, mark in _SPECIAL_TOKENS.items()}
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 3, 3]}
    thinker = {f"{kind}_token_index": ids[f"{kind}_token"] for kind in ("audio", "image", "video")}
    thinker |= {
        "audio_config": _WHISPER_AUDIO | {"output_dim": 32},
        "vision_config": {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2},
        "text_config": _TEXT | {"rope_parameters": rope},
        "audio_start_token_id": ids["audio_bos_token"],
        "audio_end_token_id": ids["audio_eos_token"],
        "vision_start_token_id": ids["vision_bos_token"],
    }
    config = transformers.Qwen2_5OmniConfig(thinker_config=thinker, enable_audio_output=False)
    return transformers.Qwen2_5OmniForConditionalGeneration(config)


def _voxtral(folder, _):
    from mistral_common.tokens.tokenizers.tekken import Tekkenizer

    marks = [token["token_str"].value for token in Tekkenizer.DEPRECATED_SPECIAL_TOKENS]
    marks += [f"<SPECIAL_{rank}>" for rank in range(len(marks), 24)]
    marks += ["[AUDIO]", "[BEGIN_AUDIO]", "[TRANSCRIBE]"]
    sizes = {"num_vocab_tokens": 256, "default_vocab_size": 356, "default_num_special_tokens": 100}
    spectrum = {"num_mel_bins": 128, "hop_length": 160, "window_size": 400}
    tekken = {
        "config": sizes | {"pattern": r"[\s\S]", "version": "v7"},
        "vocab": [
            {"rank": n, "token_bytes": base64.b64encode(bytes([n])).decode(), "token_str": None}
            for n in range(256)
        ],
        "special_tokens": [
            {"rank": n, "token_str": m, "is_control": True} for n, m in enumerate(marks)
        ],
        "audio": {"sampling_rate": 16_000, "frame_rate": 12.5, "chunk_length_s": 30.0}
        | {"audio_encoding_config": spectrum},
    }
    (folder / "tekken.json").write_text(json.dumps(tekken))
    _feature_extractor(30).save_pretrained(folder)
    config = transformers.VoxtralConfig(
        audio_config=_GENERIC_AUDIO | {"intermediate_size": 64},
        text_config=_TEXT | {"head_dim": 16},
        audio_token_id=24,
    )
    model = transformers.VoxtralForConditionalGeneration(config)
    model.lm_head.weight.data[:100] = 0  # so that it says letters, and not special tokens
    return model


def _qwen3_omni(folder, tokenizer):
    transformers.Qwen3OmniMoeProcessor(
        transformers.Qwen2VLImageProcessor(),
        transformers.Qwen2VLVideoProcessor(),
        _feature_extractor(),
        tokenizer,
        _template("<|audio_bos|><|AUDIO|><|audio_eos|>"),
    ).save_pretrained(folder)
    ids = {name: tokenizer.convert_tokens_to_ids(mark) for name, mark in _SPECIAL_TOKENS.items()}
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 3, 3]}
    experts = {"num_experts": 2, "num_experts_per_tok": 1, "moe_intermediate_size": 16}
    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2}
    thinker = {f"{kind}_token_id": ids[f"{kind}_token"] for kind in ("audio", "image", "video")}
    thinker |= {
        "audio_config": _WHISPER_AUDIO | {"output_dim": 32, "downsample_hidden_size": 4},
        "vision_config": vision | {"out_hidden_size": 32, "deepstack_visual_indexes": [0]},
        "text_config": _TEXT | experts | {"rope_parameters": rope},
        "audio_start_token_id": ids["audio_bos_token"],
        "vision_start_token_id": ids["vision_bos_token"],
    }
    config = transformers.Qwen3OmniMoeConfig(thinker_config=thinker, enable_audio_output=False)
    return transformers.Qwen3OmniMoeForConditionalGeneration(config)


def _gemma3n(folder, tokenizer):
    """Its ids for pictures and then for audio follow those for text."""
    marks = {"boi_token": "<boi>", "eoi_token": "<eoi>", "image_token": "<image>"}
    marks |= {"boa_token": "<boa>", "eoa_token": "<eoa>", "audio_token": "<audio>"}
    inner = tokenizer.backend_tokenizer
    inner.add_special_tokens(["<bos>", "<boi>", "<boa>", "<eoi>", "<image>", "<eoa>", "<audio>"])
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=inner,
        bos_token="<bos>",
        eos_token="<|im_end|>",
        pad_token="<|pad|>",
        add_bos_token=True,
        extra_special_tokens=marks,
    )
    transformers.Gemma3nProcessor(
        transformers.Gemma3nAudioFeatureExtractor(),
        transformers.SiglipImageProcessor(),
        tokenizer,
        "<bos>" + _template("<audio>"),
    ).save_pretrained(folder)
    ids = {f"{name}_id": tokenizer.convert_tokens_to_ids(mark) for name, mark in marks.items()}
    text = {"head_dim": 16, "hidden_size_per_layer_input": 4, "laurel_rank": 4}
    text |= {"vocab_size_per_layer_input": ids["eoi_token_id"], "num_kv_shared_layers": 0}
    text |= {"activation_sparsity_pattern": [0.0, 0.0], "tie_word_embeddings": False}
    text |= {"layer_types": ["sliding_attention", "full_attention"]}
    audio = {"hidden_size": 16, "conf_num_attention_heads": 2, "conf_num_hidden_layers": 1}
    audio |= {"sscp_conv_channel_size": [4, 4], "vocab_offset": ids["eoa_token_id"]}
    vision = {"architecture": "test_resnet", "hidden_size": 16, "vocab_size": 2}
    config = transformers.Gemma3nConfig(
        text_config=_TEXT | text,
        audio_config=audio,
        vision_config=vision | {"vocab_offset": ids["eoi_token_id"]},
        tie_word_embeddings=False,
        **ids,
    )
    return transformers.Gemma3nForConditionalGeneration(config)


def _phi4(folder, tokenizer):
    transformers.Phi4MultimodalProcessor(
        transformers.Phi4MultimodalImageProcessor(),
        transformers.Phi4MultimodalFeatureExtractor(),
        tokenizer,
        chat_template=_template("<|AUDIO|>"),
    ).save_pretrained(folder)
    widths = ("hidden_size", "intermediate_size", "ext_pw_out_channel", "nemo_conv_channels")
    audio = dict.fromkeys([*widths, "depthwise_separable_out_channel"], 16)
    audio |= {"num_blocks": 1, "num_attention_heads": 2, "initializer_range": 0.2}
    vision = _GENERIC_AUDIO | {"intermediate_size": 16}
    config = transformers.Phi4MultimodalConfig(
        **_TEXT,
        audio_config=audio | {"audio_token_id": tokenizer.audio_token_id},
        vision_config=vision | {"image_token_id": tokenizer.image_token_id},
        **dict.fromkeys(["bos_token_id", "eos_token_id", "pad_token_id"], tokenizer.eos_token_id),
    )
    model = transformers.Phi4MultimodalForCausalLM(config)
    _save_adapter(model, folder / "speech-lora", ["qkv_proj"])
    return model


def _granite_speech(folder, tokenizer):
    """Its tokenizer has the template, which takes only text."""
    tokenizer.chat_template = (
        "{% for turn in messages %}{{ '<|im_start|>' + turn.content + '<|im_end|>' }}{% endfor %}"
        "<|im_start|>"
    )
    extractor = transformers.GraniteSpeechFeatureExtractor()
    transformers.GraniteSpeechProcessor(extractor, tokenizer).save_pretrained(folder)
    projector = {"model_type": "blip_2_qformer", "encoder_hidden_size": 16, "intermediate_size": 16}
    config = transformers.GraniteSpeechConfig(
        text_config=_TEXT | {"model_type": "granite"},
        encoder_config={"num_layers": 1, "hidden_dim": 16, "num_heads": 2, "dim_head": 8},
        projector_config=_GENERIC_AUDIO | projector,
        audio_token_index=tokenizer.audio_token_id,
        tie_word_embeddings=False,
    )
    model = transformers.GraniteSpeechForConditionalGeneration(config)
    # Its own `save_pretrained` expects the adapter to be in place.
    model.save_pretrained = partial(transformers.PreTrainedModel.save_pretrained, model)
    _save_adapter(model, folder, ["q_proj", "v_proj"])
    return model


def _glmasr(folder, tokenizer):
    """A family that tonebench does not list."""
    transformers.GlmAsrProcessor(
        _feature_extractor(30), tokenizer, _template("<|AUDIO|>"), audio_token="<|AUDIO|>"
    ).save_pretrained(folder)
    config = transformers.GlmAsrConfig(
        audio_config=_GENERIC_AUDIO | {"intermediate_size": 64},
        text_config=dict(_TEXT),
        audio_token_id=tokenizer.audio_token_id,
        tie_word_embeddings=False,
    )
    return transformers.GlmAsrForConditionalGeneration(config)


def _save_adapter(model, folder, modules):
    import peft

    config = peft.LoraConfig(r=2, target_modules=modules, init_lora_weights=False)
    peft.get_peft_model(copy.deepcopy(model), config).save_pretrained(folder)


_BUILDERS = {
    "qwen3_omni": _qwen3_omni,
    "gemma3n": _gemma3n,
    "phi4": _phi4,
    "granite_speech": _granite_speech,
    "glmasr": _glmasr,
    "text": _text,
    "qwen2_audio": _qwen2_audio,
    "audioflamingo3": _audioflamingo3,
    "qwen2_5_omni": _qwen2_5_omni,
    "voxtral": _voxtral,
}


def save_tiny_llm(folder, family, end_of_text="<|im_end|>"):
    """Save a model of this family with its processor, and return the folder's name.

    Its chat template ends a turn with <|im_end|>, whatever the tokenizer's `end_of_text` is.
    """
    torch.manual_seed(0)
    model = _BUILDERS[family](folder, _tokenizer(end_of_text))
    with torch.no_grad():  # otherwise the audio would hardly reach the answer
        for name, weights in model.named_parameters():
            if weights.dim() > 1 and ("audio_tower" in name or "projector" in name):
                weights.normal_(0, 0.2)
    model.save_pretrained(folder)
    return str(folder)
