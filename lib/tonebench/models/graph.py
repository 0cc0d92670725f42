"""An encoder's transformer layers as one ONNX Runtime graph, with 8-bit linear layers.

The graph is written from the weights and not traced, which takes no time, and lets it use fused
operators. It takes one clip at a time, so a clip's rounding never depends on another.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import IO, NamedTuple, Protocol

import numpy as np
import onnxruntime
import torch
from numpy.typing import ArrayLike, DTypeLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

from tonebench.cache import Cache, hash_file, partial_file, write_whole
from tonebench.folders import writing

_FUSED = "com.microsoft"  # the domain of ONNX Runtime's fused operators
_OMITTED = ""  # stands for an optional input that an operator is not given
# Processors without VNNI add pairs of products in 16 bits, which full 8-bit weights would overflow.
_MAX_INT8_WEIGHT = 63
_MODEL = "model.onnx"
_WEIGHTS = "weights.bin"
_ALIGNMENT = 4096  # of the constants in a file, in bytes
_MIN_PEAK = 0.2  # about the size of GELU's most negative value


class Module(Protocol):
    """A linear layer or a norm, as far as a graph reads it."""

    @property
    def weight(self) -> torch.Tensor: ...

    @property
    def bias(self) -> torch.Tensor | None: ...


class Norm(Module, Protocol):
    eps: float


class TransformerLayer(NamedTuple):
    """The modules of one layer, which each family of encoders names differently."""

    projections: Sequence[Module]  # of attention: the query, the key, the value and the output
    heads: int
    attention_norm: Norm
    feed_forward_in: Module
    feed_forward_out: Module
    feed_forward_norm: Norm


class _Linear(NamedTuple):
    weight: torch.Tensor
    bias: torch.Tensor


def _joined(layers: Sequence[Module]) -> _Linear:
    """Return one linear layer with the outputs of all these."""
    return _Linear(torch.cat([m.weight for m in layers]), torch.cat(list(map(_bias_of, layers))))


def _bias_of(layer: Module) -> torch.Tensor:
    bias = layer.bias
    return torch.zeros(len(layer.weight)) if bias is None else bias


class Graph:
    """A graph under construction. Its methods add nodes, and return the names of their outputs.

    With a `weights_file`, large constants are written to that as they come, and are not held.
    """

    INPUT = "input"

    def __init__(self, weights_file: IO[bytes] | None = None) -> None:
        self._weights_file = weights_file
        self._input_types: dict[str, int] = {self.INPUT: TensorProto.FLOAT}
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._numbers = itertools.count()

    def add_input(self, name: str, dtype: DTypeLike) -> str:
        """Add an input beside `INPUT`."""
        self._input_types[name] = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return name

    def node(
        self,
        operator: str,
        *inputs: str | torch.Tensor | ArrayLike,
        domain: str | None = None,
        **attributes: object,
    ) -> str:
        """Add an operator. Each input is the name of a value in the graph, or else a constant."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = f"value{next(self._numbers)}"
        node = helper.make_node(operator, names, [output], domain=domain)
        for name in sorted(attributes):
            node.attribute.append(helper.make_attribute(name, attributes[name]))
        self._nodes.append(node)
        return output

    def _constant(self, values: torch.Tensor | ArrayLike) -> str:
        array = values.detach().numpy() if isinstance(values, torch.Tensor) else np.asarray(values)
        name = f"constant{next(self._numbers)}"
        if self._weights_file is None or array.nbytes < _ALIGNMENT:
            self._constants.append(numpy_helper.from_array(array, name))
            return name
        place = {"location": _WEIGHTS, "offset": self._weights_file.tell(), "length": array.nbytes}
        self._weights_file.write(array.tobytes())
        self._weights_file.write(bytes(-array.nbytes % _ALIGNMENT))
        constant = TensorProto(
            name=name,
            dims=array.shape,
            data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
            data_location=TensorProto.EXTERNAL,
        )
        for key, value in place.items():
            constant.external_data.add(key=key, value=str(value))
        self._constants.append(constant)
        return name

    def linear(self, x: str, layer: Module, scale_by_frame: bool = False) -> str:
        """Add a linear layer in int8.

        The weights have a scale for each output. The input has one in all, or one for each frame.
        """
        weight = layer.weight.detach()
        bias = _bias_of(layer)
        scales = weight.abs().amax(dim=1).clamp(min=1e-12) / _MAX_INT8_WEIGHT
        rounded = (weight / scales[:, None]).round().to(torch.int8).T.contiguous()
        if not scale_by_frame:
            return self.node(
                "DynamicQuantizeMatMul", x, rounded, scales, _OMITTED, bias, domain=_FUSED
            )
        peak = self.node("ReduceMax", x, np.array([-1]))
        peak = self.node("Max", peak, np.float32(_MIN_PEAK))
        x = self.node("Div", x, peak)
        x = self.node("DynamicQuantizeMatMul", x, rounded, scales, domain=_FUSED)
        x = self.node("Mul", x, peak)
        return self.node("Add", x, bias)

    def layer_norm(self, x: str, norm: Norm) -> str:
        assert norm.bias is not None
        return self.node("LayerNormalization", x, norm.weight, norm.bias, epsilon=norm.eps)

    def _attention(self, x: str, layer: TransformerLayer, attention_bias: str | None) -> str:
        *query_key_value, output = layer.projections
        # In one product, the input is rounded once and not three times.
        joined = self.linear(x, _joined(query_key_value))
        width = len(output.weight)
        inputs = [self.node("Slice", joined, [n * width], [(n + 1) * width], [2]) for n in range(3)]
        if attention_bias:
            inputs += [_OMITTED, _OMITTED, attention_bias]
        x = self.node("MultiHeadAttention", *inputs, num_heads=layer.heads, domain=_FUSED)
        return self.linear(x, output)

    def _feed_forward(self, x: str, layer: TransformerLayer) -> str:
        x = self.node("Gelu", self.linear(x, layer.feed_forward_in))
        # A few frames hold huge values here, and one scale would round all the others away.
        return self.linear(x, layer.feed_forward_out, scale_by_frame=True)

    def transformer(
        self,
        x: str,
        layers: Iterable[TransformerLayer],
        norm_first: bool,
        attention_bias: str | None = None,
    ) -> list[str]:
        """Add the layers, and return the hidden states: the input, then each layer's output.

        `attention_bias` is added to the scores of attention.
        """
        hidden_states = [x]
        for layer in layers:
            if norm_first:
                normalised = self.layer_norm(x, layer.attention_norm)
                x = self.node("Add", x, self._attention(normalised, layer, attention_bias))
                normalised = self.layer_norm(x, layer.feed_forward_norm)
                x = self.node("Add", x, self._feed_forward(normalised, layer))
            else:
                x = self.node("Add", x, self._attention(x, layer, attention_bias))
                x = self.layer_norm(x, layer.attention_norm)
                x = self.node("Add", x, self._feed_forward(x, layer))
                x = self.layer_norm(x, layer.feed_forward_norm)
            hidden_states.append(x)
        return hidden_states

    def moments(self, hidden_states: Sequence[str]) -> list[str]:
        """Add the means and the variances over time, each of shape 1 × layers × width."""
        time_axis = np.array([1])
        means = [self.node("ReduceMean", x, time_axis) for x in hidden_states]
        centred = [self.node("Sub", x, mean) for x, mean in zip(hidden_states, means, strict=True)]
        variances = [self.node("ReduceMean", self.node("Mul", x, x), time_axis) for x in centred]
        return [self.node("Concat", *means, axis=1), self.node("Concat", *variances, axis=1)]

    def session(self, outputs: Sequence[str]) -> onnxruntime.InferenceSession:
        """Compile a graph that holds its constants."""
        return _compile(self.serialise(outputs))

    def serialise(self, outputs: Sequence[str]) -> bytes:
        input_info = [
            helper.make_tensor_value_info(name, dtype, None)
            for name, dtype in self._input_types.items()
        ]
        output_info = [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs
        ]
        graph = helper.make_graph(self._nodes, "encoder", input_info, output_info, self._constants)
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid(_FUSED, 1)]
        return helper.make_model(graph, ir_version=9, opset_imports=opsets).SerializeToString()


def _compile(model: bytes | str) -> onnxruntime.InferenceSession:
    """The session runs on the calling thread alone, and many threads may call it."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3  # errors only
    options.enable_mem_pattern = False  # it would keep a plan for each length of clip
    onnxruntime.disable_telemetry_events()
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def cached_session(
    recipe: Mapping[str, object], build: Callable[[Graph], Sequence[str]]
) -> onnxruntime.InferenceSession:
    """Compile a graph from the cache. If it is missing or damaged, `build` gives its outputs."""
    cache = Cache("graphs", recipe)
    files = [cache.folder / _MODEL, cache.folder / _WEIGHTS]
    checksums = [hash_file(path) for path in files if path.is_file()]
    if cache.get_json("checksums") != checksums:
        with writing(cache.folder):
            cache.folder.mkdir(parents=True, exist_ok=True)
            with partial_file(cache.folder / _WEIGHTS) as partial, partial.open("wb") as weights:
                graph = Graph(weights)
                model = graph.serialise(build(graph))
            write_whole(cache.folder / _MODEL, model)
        cache.put_json("checksums", list(map(hash_file, files)))
    return _compile(str(cache.folder / _MODEL))
