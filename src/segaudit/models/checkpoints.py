"""Read the tensors out of a checkpoint, however it was saved, and load them strictly."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from segaudit.errors import SegauditError

State = dict[str, Tensor]
Network = TypeVar("Network", bound=nn.Module)


def read_state(files: Iterable[Path]) -> State:
    state: State = {}
    for file in files:
        state |= (
            load_file(file) if file.suffix == ".safetensors" else torch.load(file, "cpu", weights_only=True)
        )
    return state


def rename(state: State, rules: Iterable[tuple[str, str]]) -> State:
    """Apply each (pattern, replacement) in turn to every key."""
    keys = "\n".join(state)
    for pattern, replacement in rules:
        keys = re.sub(pattern, replacement, keys, flags=re.MULTILINE)
    return dict(zip(keys.splitlines(), state.values(), strict=True))


def count(state: State, prefix: str) -> int:
    """The length of the list of modules called `prefix`: one more than its highest index."""
    found = (re.match(rf"{re.escape(prefix)}\.(\d+)\.", key) for key in state)
    return 1 + max((int(match[1]) for match in found if match), default=0)


def load_strictly(make: Callable[[], Network], state: State) -> Network:
    """Build `make()` without initialising it, and give it exactly these tensors, frozen and in float32."""
    with torch.device("meta"):
        network = make()
    wanted = network.state_dict()
    faults = {
        "missing": [key for key in wanted if key not in state],
        "unexpected": [key for key in state if key not in wanted],
        "of the wrong shape": [
            f"{key} is {tuple(state[key].shape)}, not {tuple(tensor.shape)}"
            for key, tensor in wanted.items()
            if key in state and state[key].shape != tensor.shape
        ],
    }
    if told := [f"{len(keys)} {fault} (first: {keys[0]})" for fault, keys in faults.items() if keys]:
        raise SegauditError(f"its tensors do not fit {type(network).__name__}: {'; '.join(told)}.")
    # Copies, because the tensors are mapped from a file that a training run may overwrite.
    network.load_state_dict({key: state[key].to(wanted[key].dtype, copy=True) for key in wanted}, assign=True)
    return network.eval().requires_grad_(False)
