"""Emotion checkpoints with random weights, in the layouts of published ones."""

import json

import numpy as np
import torch
import transformers
from safetensors.torch import save_file

from tests.support import save_tiny_model, tone

CLIPS = [tone(180, 0.5), np.append(tone(400, 0.4), 0.2 * tone(90, 0.4))]


def outputs(model, clips=CLIPS):
    with model.start():
        return np.stack(model(clips))


def save_classifier(folder, family="wav2vec2", labels=("sad", "neu", "ang")):
    config = transformers.AutoConfig.from_pretrained(save_tiny_model(folder, family))
    config.id2label = dict(enumerate(labels))
    config.label2id = {label: number for number, label in enumerate(labels)}
    model = transformers.AutoModelForAudioClassification.from_config(config)
    with torch.no_grad():
        model.classifier.weight.normal_(0, 3)
    model.save_pretrained(folder)
    if family == "whisper":
        transformers.WhisperFeatureExtractor().save_pretrained(folder)
    return folder


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def with_old_names(weights):
    """Name the positional convolution's weights as checkpoints from before 2023 do."""
    renamed = {}
    for name, tensor in weights.items():
        name = name.replace("parametrizations.weight.original0", "weight_g")
        renamed[name.replace("parametrizations.weight.original1", "weight_v")] = tensor
    return renamed


def save_dense_head(folder, family="wav2vec2", output="out_proj", as_bin=False, **settings):
    """Save an encoder under a dense head. Return its logits for `CLIPS`, worked out in NumPy."""
    encoder = transformers.AutoModel.from_pretrained(save_tiny_model(folder, family))
    prefix = family
    if family == "whisper":
        encoder, prefix = encoder.encoder, "encoder"
        transformers.WhisperFeatureExtractor().save_pretrained(folder)
    head = {
        "dense.weight": 0.3 * torch.randn(16, 16),
        "dense.bias": torch.randn(16),
        f"{output}.weight": torch.randn(3, 16),
        f"{output}.bias": torch.randn(3),
    }
    weights = {f"{prefix}.{name}": tensor for name, tensor in encoder.state_dict().items()}
    weights = with_old_names(weights) | {f"classifier.{name}": head[name] for name in head}
    (folder / "model.safetensors").unlink()
    if as_bin:
        torch.save(weights, folder / "pytorch_model.bin")
    else:
        save_file(weights, folder / "model.safetensors", {"format": "pt"})
    settings = {
        "architectures": ["Wav2Vec2ForSpeechClassification"],
        "id2label": {"0": "sadness", "1": "neutral", "2": "anger"},
        "pooling_mode": "mean",
    } | settings
    edit_config(folder, **settings)

    extractor = transformers.AutoFeatureExtractor.from_pretrained(folder)
    dense, dense_bias, out, out_bias = (tensor.numpy() for tensor in head.values())
    logits = []
    for clip in CLIPS:
        inputs = extractor(clip, sampling_rate=16_000, return_tensors="pt")
        frames = encoder(**inputs).last_hidden_state[0].detach().numpy()
        pooled = getattr(frames, settings["pooling_mode"])(axis=0)
        logits.append(out @ np.tanh(dense @ pooled + dense_bias) + out_bias)
    return np.stack(logits)
