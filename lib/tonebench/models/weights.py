"""A bare file of weights, read without running anything that it holds."""

import os
from pathlib import Path

import torch

from tonebench.errors import InputError
from tonebench.models.checkpoint import quiet

MAX_BYTES = 2 * 10**9


def weights_file(name: str | os.PathLike[str]) -> Path:
    if not os.path.isfile(path := Path(os.path.expanduser(name))):  # noqa: PTH111, PTH113 - never raise
        raise InputError(f"There is no weights file {path.name}.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(
            f"{path.name} is over {MAX_BYTES // 10**9} GB, the limit for these weights."
        )
    return path


def read_weights(path: Path) -> dict[str, torch.Tensor]:
    try:
        with quiet():
            state = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # each way of not being weights fails differently
        raise InputError(
            f"{path.name} is not a file of plain PyTorch weights ({type(error).__name__}). "
            "One that "
            "holds code is never run."
        ) from error
    if not isinstance(state, dict) or not all(map(torch.is_tensor, state.values())):
        raise InputError(f"{path.name} is not a mapping from names to weights.")
    return state


def fill(network: torch.nn.Module, path: Path, what: str) -> None:
    """Every weight must be in the file, or some would be random."""
    state = read_weights(path)
    for name, own in network.state_dict().items():
        if name.endswith("num_batches_tracked"):  # which files from early versions lack
            state[name] = own
        elif name not in state or state[name].shape != own.shape:
            raise InputError(f"{path.name} does not hold {what}: {name} is absent or misshapen.")
    network.load_state_dict(state, strict=False)
