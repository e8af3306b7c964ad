"""One image encoder in memory for all the models that have its weights."""

import hashlib
import re
from collections import OrderedDict
from collections.abc import Mapping
from weakref import WeakValueDictionary

import torch
from torch import Tensor, nn

from segaudit.models.checkpoints import State, lent

Encoding = tuple[Tensor, ...]
"""The image encoder's own maps, each (1, C, h, w). No weight outside the encoder has touched them."""

RECENT_BYTES = 2**28
"""Of encodings that an encoder keeps in memory: 64 of SAM's, or 6 of SAM 2.1 tiny's."""
_ENCODER = re.compile(r"(image|vision)_encoder\.")


class SharedEncoder:
    """An encoder's tensors on a device, and its latest encodings. It lasts while a model holds it."""

    def __init__(self, tensors: State, device: torch.device) -> None:
        self.tensors = lent({key: _as_loaded(tensor, device, copy=True) for key, tensor in tensors.items()})
        self.recent: OrderedDict[str, Encoding] = OrderedDict()

    def remember(self, key: str, encoding: Encoding) -> None:
        self.recent[key] = encoding
        self.recent.move_to_end(key)
        while len(self.recent) > max(1, RECENT_BYTES // sum(part.nbytes for part in encoding)):
            self.recent.popitem(last=False)


_loaded: WeakValueDictionary[tuple[str, torch.device], SharedEncoder] = WeakValueDictionary()


def shared_encoder(state: State, weights: str, device: torch.device) -> SharedEncoder:
    """The encoder of `state`, whose `digest` is `weights`. It is copied only if no loaded model has it."""
    if (encoder := _loaded.get((weights, device))) is None:
        encoder = _loaded[weights, device] = SharedEncoder(encoder_part(state), device)
    return encoder


def forget_encodings() -> None:
    """Free the encodings that are held in memory."""
    for encoder in _loaded.values():
        encoder.recent.clear()


def encoder_part(state: State) -> State:
    return {key: tensor for key, tensor in state.items() if _ENCODER.match(key)}


def digest(tensors: Mapping[str, Tensor]) -> str:
    """A hash of names, shapes and values, whatever their order or the type that they were saved in."""
    total = hashlib.sha256()
    for name in sorted(tensors):
        tensor = _as_loaded(tensors[name], torch.device("cpu"), copy=False)
        total.update(f"{name} {tuple(tensor.shape)}\n".encode())
        total.update(tensor.contiguous().view(-1).view(torch.uint8).numpy().data)
    return total.hexdigest()


def stamp(network: nn.Module) -> tuple[list[int], list[int]]:
    """A quick sign that a loaded encoder has been edited: its counts of writes, and the sums of its bits."""
    tensors = encoder_part(network.state_dict()).values()
    sums = [tensor.float().view(torch.int32).sum(dtype=torch.int32) for tensor in tensors]
    return [0 if tensor.is_inference() else tensor._version for tensor in tensors], torch.stack(sums).tolist()


def _as_loaded(tensor: Tensor, device: torch.device, copy: bool) -> Tensor:
    return tensor.detach().to(
        device, torch.float32 if tensor.is_floating_point() else tensor.dtype, copy=copy
    )
