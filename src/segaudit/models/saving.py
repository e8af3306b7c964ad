"""A network's weights as an ordinary checkpoint, which its own library loads strictly."""

import io
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from segaudit.errors import SegauditError
from segaudit.models.record import KEY, TrainingRecord
from segaudit.writing import write_whole

FILE = "model.safetensors"
_PICKLED = (".pt", ".pth")
_CHECKPOINTS = (".safetensors", *_PICKLED, ".bin", ".ckpt", ".onnx")


def save(network: Any, record: TrainingRecord, path: str | Path) -> Path:
    """Write a .safetensors, .pt or .pth file, or a folder, which also gets transformers' config.json."""
    path = Path(path).expanduser()
    # A folder's name may have a dot, as sam2.1-tiny has.
    if path.is_dir() or not (path.exists() or path.suffix.lower() in _CHECKPOINTS):
        return _save_in_folder(network, record, path)
    if path.suffix not in (".safetensors", *_PICKLED):
        raise SegauditError(f"Save to a .safetensors, .pt or .pth file, or to a folder, not to {path.name}.")

    state = network.state_dict()
    for key, tensor in state.items():
        state[key] = tensor.cpu().contiguous()
    if path.suffix in _PICKLED:
        # torch keeps its modules' versions here, and passes over a name that is no module's.
        state._metadata[KEY] = record.model_dump_json()
        torch.save(state, buffer := io.BytesIO())
        write_whole(path, buffer.getvalue())
    else:
        write_whole(path, safetensors.torch.save(state, {"format": "pt", KEY: record.model_dump_json()}))
    return path


def _save_in_folder(network: Any, record: TrainingRecord, folder: Path) -> Path:
    if not hasattr(network, "config"):
        return save(network, record, folder / FILE)
    config, content = folder / "config.json", network.config.to_json_string().encode()
    if config.exists() and config.read_bytes() != content:
        raise SegauditError(f"{config} is not this model's, and is not replaced. Save to another folder.")
    file = save(network, record, folder / FILE)
    write_whole(config, content)
    return file
