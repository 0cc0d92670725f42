"""Putting a checkpoint's weights into a network, so that none is left random or unused."""

from collections.abc import Collection, Iterable, Mapping
from typing import TypeAlias

import torch
from safetensors import safe_open
from safetensors.torch import load_file

from tonebench.errors import InputError
from tonebench.models.checkpoint import Checkpoint, read_weights_file
from tonebench.wording import count, listing

Weights: TypeAlias = Mapping[str, torch.Tensor]

FUNCTION_ADVICE = (
    "Call the authors' own code from a function, and name that as python:module.function."
)
# Parts of the names of weights that only pretraining or transcription needs.
_MAY_BE_MISSING = ("masked_spec_embed",)
_MAY_BE_UNUSED = (
    *_MAY_BE_MISSING,
    "quantizer.",
    "project_q.",
    "project_hid.",
    "lm_head.",
    "decoder.",
)


def read_weights(checkpoint: Checkpoint) -> Weights:
    """Read all the weights of a checkpoint that transformers saved."""
    weights: dict[str, torch.Tensor] = {}
    with checkpoint.loading():
        for path in checkpoint.weights_files():
            weights |= load_file(path) if path.suffix == ".safetensors" else read_weights_file(path)
    return weights


def read_weight_names(checkpoint: Checkpoint) -> set[str]:
    """Read the names of those weights, without keeping their values."""
    names: set[str] = set()
    with checkpoint.loading():
        for path in checkpoint.weights_files():
            if path.suffix == ".safetensors":
                with safe_open(path, "pt") as file:
                    names.update(file.keys())
            else:
                names.update(read_weights_file(path, device="meta"))
    return names


def load_all(
    network: torch.nn.Module,
    weights: Weights,
    checkpoint: Checkpoint,
    may_be_missing: Collection[str] = (),
) -> None:
    """Load the weights, or refuse the checkpoint unless they and the network match one to one.

    `may_be_missing` has parts of the names of the network's weights that inference does not use.
    """
    tensors = network.state_dict(keep_vars=True)
    for name in sorted(tensors.keys() & weights.keys()):
        if tensors[name].shape != weights[name].shape:
            raise InputError(
                f"In {checkpoint.name}, {name} has the shape {tuple(weights[name].shape)}, and "
                f"its configuration asks for {tuple(tensors[name].shape)}."
            )
    with checkpoint.loading():
        missing, unused = network.load_state_dict(weights, strict=False)
    # A tensor with two names is saved under one of them.
    loaded = {id(tensor) for name, tensor in tensors.items() if name not in missing}
    missing = [name for name in missing if id(tensors[name]) not in loaded]
    require_match(checkpoint, _without(missing, may_be_missing), unused)
    network.eval()


def require_match(checkpoint: Checkpoint, missing: Iterable[str], unused: Iterable[str]) -> None:
    """Refuse a checkpoint that lacks weights of the network, or has some that it does not use."""
    faults = {
        "are absent and would be random": _without(missing, _MAY_BE_MISSING),
        "go unused": _without(unused, _MAY_BE_UNUSED),
    }
    for fault, names in faults.items():
        if names:
            raise InputError(
                f"The head of {checkpoint.name} did not load: of its weights, "
                f"{count(len(names), 'tensor')} {fault} ({listing(names, limit=4)}). "
                f"{FUNCTION_ADVICE}"
            )


def _without(names: Iterable[str], parts: Collection[str]) -> list[str]:
    return sorted(name for name in names if not any(part in name for part in parts))
