"""Which encoders can run in 8-bit integers. Asking imports no slow library."""

import onnxruntime

from tonebench.models.checkpoint import Config, count_layers

# What int8 adds to a recipe. Raise its number with any change that alters what a graph computes.
INT8_RECIPE = {"precision": "int8", "int8_rules": 1, "onnxruntime": onnxruntime.__version__}

_MAX_PARAMETERS = 1.5e9  # a graph can hold 2 GB


def supports_int8(config: Config) -> bool:
    """Return whether a model's encoder can be written as a graph.

    WavLM's cannot: its attention has a gate, which the fused operator lacks.
    """
    width = config.get("d_model") or config.get("hidden_size", 0)
    activation = config.get("activation_function", config.get("hidden_act", "gelu"))
    return (
        config.get("model_type") in ("whisper", "wav2vec2", "hubert")
        and activation == "gelu"
        and not config.get("adapter_attn_dim")
        and 12 * count_layers(config) * width**2 < _MAX_PARAMETERS
    )
