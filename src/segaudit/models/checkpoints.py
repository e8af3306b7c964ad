"""Read the tensors out of a checkpoint, however it was saved, and load them strictly."""

import pickle
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from segaudit.errors import SegauditError

State = dict[str, Tensor]
Network = TypeVar("Network", bound=nn.Module)

MERGE_ADVICE = "Merge it into its base first: see 'Merge a LoRA' on the manual's checkpoints page."
_USUAL_KEYS = ("model", "state_dict", "model_state_dict", "model_state")
_PART = r"(?:sam_)?(?:(?:image|vision|prompt)_encoder|mask_decoder)"
_LORA = re.compile(r"lora[_.]|\.linear_[ab]_[qkv]\.|^w_[ab]_\d", re.IGNORECASE)
# What training scripts save beside their weights. None of it is needed, so none of it is built.
_BYSTANDERS = {
    "argparse": ["Namespace"],
    "types": ["SimpleNamespace"],
    "builtins": ["dict", "list", "int", "float", "range", "slice", "frozenset"],
    "datetime": ["date", "datetime", "timedelta", "timezone"],
    "pathlib": ["PosixPath", "WindowsPath"],
    "pathlib._local": ["PosixPath", "WindowsPath"],
    "numpy": ["dtype", "ndarray"],
    "numpy.core.multiarray": ["scalar", "_reconstruct"],
    "numpy._core.multiarray": ["scalar", "_reconstruct"],
}


class _Inert:
    def __init__(self, *arguments: object) -> None: ...
    def __setstate__(self, state: object) -> None: ...


def _unpickle(file: Path, *, zipped: bool) -> Any:
    try:
        return _unpickle_without(file, [], mmap=zipped)
    except pickle.UnpicklingError:
        if not zipped:
            raise
        # micro-sam's trainer pickles its datasets under `init`, with whatever classes and functions they use.
        with suppress(Exception):
            unknown = torch.serialization.get_unsafe_globals_in_checkpoint(file)
            saved = _unpickle_without(file, unknown, mmap=True)
            if "init" in saved:
                return {"model_state": saved["model_state"]}
        raise


def _unpickle_without(file: Path, unknown: list[str], *, mmap: bool) -> Any:
    """Unpickle with a placeholder for each bystander and each `unknown` name. None of them is imported."""
    names = [f"{module}.{name}" for module, members in _BYSTANDERS.items() for name in members]
    optimisers = [*vars(torch.optim).values(), *vars(torch.optim.lr_scheduler).values()]
    names += [f"{kind.__module__}.{kind.__name__}" for kind in optimisers if isinstance(kind, type)]
    stand_ins: dict[str, Any] = dict.fromkeys([*names, *unknown], _Inert)
    stand_ins["collections.defaultdict"] = lambda *_: {}
    with torch.serialization.safe_globals([(stand_in, name) for name, stand_in in stand_ins.items()]):
        return torch.load(file, "cpu", weights_only=True, mmap=mmap)


def _open(file: Path) -> Any:
    with file.open("rb") as stream:
        start = stream.read(512)
    if start.startswith(b"version https://git-lfs"):
        raise SegauditError("it is a Git LFS pointer. Fetch the weights with `git lfs pull`.")
    if re.search(rb"<!doctype html|<html|<\?xml", start, re.IGNORECASE):
        raise SegauditError("it is a web page (HTML), not a checkpoint. Download it again, in a browser.")
    zipped, safetensors = start.startswith(b"PK\x03\x04"), start[8:9] == b"{"
    if not (zipped or safetensors or start.startswith(pickle.PROTO)):
        raise SegauditError(f"it is {'not a PyTorch or safetensors checkpoint' if start else 'empty'}.")
    try:
        return load_file(file) if safetensors else _unpickle(file, zipped=zipped)
    except Exception as error:  # the readers fail on damaged files in a dozen ways
        if call := re.search(r"GLOBAL (\S+)", str(error)):
            cause = f"its pickle would run code ({call[1]}), so it was refused and nothing was executed"
        elif "TorchScript" in str(error):
            cause = "it is a TorchScript program, which is not run"
        elif "Unsupported operand" in str(error):
            cause = "it is damaged, or pickled in a protocol that cannot be read without running code"
        else:
            raise SegauditError("it is cut short or damaged. Copy or download it again.") from error
        raise SegauditError(
            f"{cause}. If you trust it, save its state_dict() alone with torch.save."
        ) from error


def pickled_metadata(file: Path) -> dict[str, Any]:
    """The `_metadata` of a pickled state dict. Any other file has none."""
    with suppress(SegauditError):
        if isinstance(metadata := getattr(_open(file), "_metadata", None), dict):
            return metadata
    return {}


def _candidates(saved: Any, path: str = "") -> dict[str, State]:
    """Each set of weights in a saved object, by the keys that lead to it."""
    if not isinstance(saved, Mapping):
        return {}
    named = {key: value for key, value in saved.items() if isinstance(key, str)}
    for part in [key for key in named if re.fullmatch(_PART, key) and isinstance(named[key], Mapping)]:
        named |= {f"{part}.{key}": value for key, value in named.pop(part).items()}
    tensors = {key: value for key, value in named.items() if isinstance(value, Tensor)}
    inner = {key: _candidates(value, f"{path}[{key!r}]") for key, value in named.items()}
    if usual := [inner[key] for key in _USUAL_KEYS if inner.get(key)]:
        return usual[0]
    if any("." in key for key in tensors):
        return {path: tensors}
    return {where: state for found in inner.values() for where, state in found.items()}


def read_tensors(file: Path) -> State:
    """The one set of weights in a file, under the names that it was saved with."""
    found = _candidates(_open(file))
    if not found:
        raise SegauditError("it holds no weights. Save the network's state_dict().")
    if len(found) > 1:
        raise SegauditError(f"it holds several sets of weights: {', '.join(found)}. Save one alone.")
    return found.popitem()[1]


def without_wrappers(state: State) -> State:
    """Remove what training adds to the names of tensors."""
    state = rename(state, [(r"\b(module|_orig_mod)\.", "")])
    prefixes = {match[1] for key in state if (match := re.match(rf"(|.*?\.){_PART}\.", key))}
    if len(prefixes) > 1:
        raise SegauditError(f"it holds several networks, under {sorted(prefixes)}. Save one alone.")
    return rename(state, [(f"^{re.escape(prefix)}", "") for prefix in prefixes])


def read_state(files: Iterable[Path]) -> State:
    """The tensors of a checkpoint or its shards, named as in a whole network."""
    state = {key: tensor for file in files for key, tensor in read_tensors(file).items()}
    if lora := next(filter(_LORA.search, state), None):
        raise SegauditError(
            f"it holds LoRA tensors ({lora}) but not their scale, alpha / rank. Give the folder that PEFT "
            f"saved, with its adapter_config.json, if there is one. Otherwise: {MERGE_ADVICE}"
        )
    state = without_wrappers(state)
    bare_decoder = "iou_token.weight" in state or "iou_token" in state
    return rename(state, [("^", "mask_decoder.")]) if bare_decoder else state


def complete(state: State, base: State) -> State:
    """Add from `base` each top-level part, such as the image encoder, of which `state` has nothing."""
    parts = {key.split(".")[0] for key in state}
    return {key: tensor for key, tensor in base.items() if key.split(".")[0] not in parts} | state


def rename(state: State, rules: Iterable[tuple[str, str]]) -> State:
    """Apply each (pattern, replacement) in turn to every key."""
    if not state:
        return {}
    keys = "\n".join(state)
    for pattern, replacement in rules:
        keys = re.sub(pattern, replacement, keys, flags=re.MULTILINE)
    renamed: State = {}
    for key, tensor in zip(keys.split("\n"), state.values(), strict=True):
        if key in renamed and not torch.equal(renamed[key], tensor):
            raise SegauditError(f"it holds two different tensors for {key}.")
        renamed[key] = tensor
    return renamed


def count(state: State, prefix: str) -> int:
    """The length of the list of modules called `prefix`: one more than its highest index."""
    found = (re.match(rf"{re.escape(prefix)}\.(\d+)\.", key) for key in state)
    return 1 + max((int(match[1]) for match in found if match), default=0)


def lent(state: State) -> State:
    """The same tensors, marked so that `load_strictly` uses them as they are, without a copy."""
    for tensor in state.values():
        vars(tensor)["is_lent"] = True
    return state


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
        "quantised": [
            key
            for key, tensor in wanted.items()
            if key in state and tensor.is_floating_point() and not state[key].is_floating_point()
        ],
        "holding NaN or infinity": [
            key for key, tensor in state.items() if not tensor.float().sum().isfinite()
        ],
    }
    if told := [f"{len(keys)} {fault} (first: {keys[0]})" for fault, keys in faults.items() if keys]:
        raise SegauditError(f"its tensors do not make a {type(network).__name__}: {'; '.join(told)}.")
    # Copies, because the tensors are mapped from a file that a training run may overwrite.
    tensors = {
        key: state[key].to(wanted[key].dtype, copy=not hasattr(state[key], "is_lent")) for key in wanted
    }
    network.load_state_dict(tensors, assign=True)
    return network.eval().requires_grad_(False)
