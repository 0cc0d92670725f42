"""The wav2vec 2.0, HuBERT and WavLM encoders, batched without letting padding change a clip."""

import threading
import warnings
from collections.abc import Callable

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from tonebench.media.audio import SAMPLE_RATE
from tonebench.models.checkpoint import Checkpoint
from tonebench.models.graph import Graph, Layer
from tonebench.models.hardware import Hardware
from tonebench.models.pooling import LayerPool, Moments

_PARTS = ("feature_extractor", "feature_projection", "encoder")


class Wav2VecNetwork:
    window_samples = 30 * SAMPLE_RATE

    def __init__(self, checkpoint: Checkpoint, hardware: Hardware, normalise: bool) -> None:
        from transformers import AutoModel

        self._model = checkpoint.load(AutoModel, needed=_PARTS).to(hardware.device)
        self._hardware, self._normalise = hardware, normalise
        self._running = running = threading.local()  # each thread pools its own batch
        self.body = torch.nn.ModuleDict({name: getattr(self._model, name) for name in _PARTS})
        self.front_end = [self._model.feature_extractor]
        self.layers, self.width = self._model.encoder.layers, self._model.config.hidden_size
        for layer in self.layers:
            layer.register_forward_pre_hook(lambda _, inputs: running.watch(inputs[0]))
        # Batch norm turns zeroed padding into something, which the next convolution would spread.
        self.can_pad = not getattr(self._model.config, "conv_pos_batch_norm", False)
        # WavLM's attention says this of its own masks on every padded batch.
        warnings.filterwarnings("ignore", "Support for mismatched key_padding_mask")

    def batch_cost(self, samples: int) -> int:
        return samples

    def last_layer(
        self, windows: list[np.ndarray], pooling: bool = False
    ) -> tuple[torch.Tensor, LayerPool]:
        """With `pooling`, the pool also holds every layer below."""
        with self._hardware.autocast():
            frames = [self._front_end(window) for window in windows]
            pool = LayerPool([len(clip) for clip in frames], frames[0].device)
            hidden = pad_sequence(frames, batch_first=True).float()
            self._running.watch = pool.add if pooling else lambda _: None
            return self._model.encoder(hidden, None if pool.mask.all() else pool.mask)[0], pool

    def quantised(self) -> Callable[[np.ndarray], Moments]:
        """The convolutions stay in PyTorch, in float32."""
        graph, encoder = Graph(), self._model.encoder
        layers = [
            Layer(
                own.attention,
                own.layer_norm,
                fed.intermediate_dense,
                fed.output_dense,
                own.final_layer_norm,
            )
            for own in self.layers
            for fed in [own.feed_forward]
        ]
        if self._model.config.do_stable_layer_norm:
            *below, last = graph.layers(graph.INPUT, layers, norm_first=True)
            hidden = [*below, graph.norm(last, encoder.layer_norm)]
        else:
            hidden = graph.layers(graph.norm(graph.INPUT, encoder.layer_norm), layers, False)
        session = graph.session(graph.moments(hidden))
        del self.layers[:]  # the graph has its own weights

        def pooled(window: np.ndarray) -> Moments:
            frames = self._front_end(window)[None]
            placed = (frames + encoder.pos_conv_embed(frames)).contiguous()
            mean, variance = session.run(None, {graph.INPUT: placed.numpy()})
            return Moments(frames.shape[1], mean[0], variance[0])

        return pooled

    def _front_end(self, window: np.ndarray) -> torch.Tensor:
        """One clip at a time: group norm takes its statistics over padding, mask or no mask."""
        if self._normalise:
            window = (window - window.mean()) / np.sqrt(window.var() + 1e-7)
        samples = self._hardware.placed(window[None])
        convolved = self._model.feature_extractor(samples).transpose(1, 2)
        projected = self._model.feature_projection(convolved)
        return (projected[0] if isinstance(projected, tuple) else projected)[0]
