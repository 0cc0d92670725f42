"""An encoder's transformer layers as one ONNX Runtime graph, with 8-bit linear layers.

The graph is written from the weights and not traced, which takes no time, and lets it use fused
operators. It takes one clip at a time, so a clip's rounding never depends on another.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import nn

# For a recipe. Raise its number with any change that alters what a graph computes.
INT8 = {"precision": "int8", "int8_rules": 1, "onnxruntime": onnxruntime.__version__}

_FUSED = "com.microsoft"
# Processors without VNNI add pairs of products in 16 bits, which full 8-bit weights would overflow.
_LARGEST_WEIGHT = 63
_MIN_PEAK = 0.2  # about the size of GELU's most negative value
_MAX_WEIGHTS = 1.5e9  # a graph can hold 2 GB


def can_hold(config: Mapping[str, Any]) -> bool:
    """WavLM's attention has a gate of its own, which the fused operator lacks."""
    width = config.get("d_model") or config.get("hidden_size", 0)
    depth = config.get("encoder_layers") or config.get("num_hidden_layers", 0)
    return (
        config.get("model_type") in ("whisper", "wav2vec2", "hubert")
        and config.get("activation_function", config.get("hidden_act", "gelu")) == "gelu"
        and not config.get("adapter_attn_dim")
        and 12 * depth * width**2 < _MAX_WEIGHTS
    )


class Layer(NamedTuple):
    attention: Any
    attention_norm: nn.LayerNorm
    widen: nn.Linear
    narrow: nn.Linear
    feed_norm: nn.LayerNorm


class Graph:
    """Each method adds nodes, and returns the name of their result."""

    INPUT = "input"

    def __init__(self) -> None:
        self._nodes, self._constants, self._numbers = list[Any](), list[Any](), count()
        self._inputs = {self.INPUT: TensorProto.FLOAT}

    def given(self, name: str, dtype: type) -> str:
        """A further input."""
        self._inputs[name] = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return name

    def node(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        name = f"value{next(self._numbers)}"
        self._nodes.append(helper.make_node(kind, names, [name], **attributes))
        return name

    def _constant(self, values: Any) -> str:
        array = values.detach().numpy() if isinstance(values, torch.Tensor) else np.asarray(values)
        self._constants.append(numpy_helper.from_array(array, f"constant{next(self._numbers)}"))
        return self._constants[-1].name

    def linear(self, x: str, layer: nn.Linear, by_frame: bool = False) -> str:
        """Weights have a scale for each output. The input has one in all, or one for each frame."""
        weight = layer.weight.detach()
        bias = torch.zeros(len(weight)) if layer.bias is None else layer.bias
        scales = weight.abs().amax(dim=1).clamp(min=1e-12) / _LARGEST_WEIGHT
        rounded = (weight / scales[:, None]).round().to(torch.int8).T.contiguous()
        if not by_frame:
            return self.node("DynamicQuantizeMatMul", x, rounded, scales, "", bias, domain=_FUSED)
        peak = self.node("Max", self.node("ReduceMax", x, np.array([-1])), np.float32(_MIN_PEAK))
        x = self.node("Div", x, peak)
        product = self.node("DynamicQuantizeMatMul", x, rounded, scales, domain=_FUSED)
        return self.node("Add", self.node("Mul", product, peak), bias)

    def norm(self, x: str, norm: nn.LayerNorm) -> str:
        return self.node("LayerNormalization", x, norm.weight, norm.bias, epsilon=norm.eps)

    def _attended(self, x: str, attention: Any, bias: str) -> str:
        sides = [self.linear(x, getattr(attention, f"{side}_proj")) for side in "qkv"]
        sides += ["", "", bias] if bias else []
        mixed = self.node(
            "MultiHeadAttention", *sides, num_heads=attention.num_heads, domain=_FUSED
        )
        return self.linear(mixed, attention.out_proj)

    def _fed(self, x: str, layer: Layer) -> str:
        """A few frames hold huge values here, and one scale would round all the others away."""
        wide = self.node("Gelu", self.linear(x, layer.widen))
        return self.linear(wide, layer.narrow, by_frame=True)

    def layers(
        self, x: str, layers: Sequence[Layer], norm_first: bool, bias: str = ""
    ) -> list[str]:
        """The input, and each layer's output. `bias` is added to the scores of attention."""
        hidden = [x]
        for layer in layers:
            attend = partial(self._attended, attention=layer.attention, bias=bias)
            feed = partial(self._fed, layer=layer)
            for step, norm in ((attend, layer.attention_norm), (feed, layer.feed_norm)):
                x = self.node("Add", x, step(self.norm(x, norm) if norm_first else x))
                x = x if norm_first else self.norm(x, norm)
            hidden.append(x)
        return hidden

    def moments(self, hidden: Sequence[str]) -> list[str]:
        """The means and the variances over time, each by layer and width."""
        time = np.array([1])
        means = [self.node("ReduceMean", x, time) for x in hidden]
        apart = [self.node("Sub", x, mean) for x, mean in zip(hidden, means, strict=True)]
        variances = [self.node("ReduceMean", self.node("Mul", x, x), time) for x in apart]
        return [self.node("Concat", *side, axis=1) for side in (means, variances)]

    def session(self, outputs: Sequence[str]) -> onnxruntime.InferenceSession:
        """It runs on the calling thread alone, and any number of threads may call it."""
        given, found = (
            [helper.make_tensor_value_info(name, kind, None) for name, kind in side.items()]
            for side in (self._inputs, dict.fromkeys(outputs, TensorProto.FLOAT))
        )
        graph = helper.make_graph(self._nodes, "encoder", given, found, self._constants)
        versions = [helper.make_opsetid("", 20), helper.make_opsetid(_FUSED, 1)]
        model = helper.make_model(graph, ir_version=9, opset_imports=versions)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        options.enable_mem_pattern = False  # it would keep a plan for each length of clip
        onnxruntime.disable_telemetry_events()
        return onnxruntime.InferenceSession(
            model.SerializeToString(), options, providers=["CPUExecutionProvider"]
        )
