"""Find a model's files in a folder, and the models in a folder of epochs."""

import hashlib
import json
import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from segaudit.errors import SegauditError
from segaudit.models import onnx_files

log = logging.getLogger(__name__)

SUFFIXES = (".safetensors", ".pth", ".pt", ".ckpt", ".bin")
CONFIG, ADAPTER_CONFIG = "config.json", "adapter_config.json"
_ADAPTERS = ("adapter_model.safetensors", "adapter_model.bin")
STANDARD = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
    *_ADAPTERS,
)
"""What `save_pretrained` calls its weights."""
_SHARD = re.compile(r"(?P<stem>.+)-\d{5}-of-\d{5}(?P<suffix>\.\w+)")
_TRAINING_STATE = re.compile(
    r"(optim(i[sz]er)?|(lr_)?scheduler|scaler|rng_state|training_args)([_-]?(epoch|state))?[\d_-]*\.\w+"
)


def digest(files: Iterable[Path]) -> str:
    """A hash of the files' content. Names and dates play no part."""
    total = hashlib.sha256()
    for file in files:
        try:
            with file.open("rb") as stream:
                total.update(hashlib.file_digest(stream, "sha256").digest())
        except OSError as error:
            raise SegauditError(f"Cannot read {file}: {error.strerror}.") from error
    return total.hexdigest()


def natural_order(name: str) -> list[str | int]:
    """A sorting key that puts epoch2 before epoch10."""
    return [int(part) if part.isdecimal() else part.lower() for part in re.split(r"(\d+)", name)]


def _weights_among(names: Iterable[str]) -> list[str]:
    """A name for each checkpoint among a folder's files. Shards go by their index."""
    names = [name for name in names if not name.startswith(".")]
    if standard := [name for name in STANDARD if name in names]:
        return standard[:1]
    weights = [name for name in names if name.endswith(SUFFIXES) and not _TRAINING_STATE.fullmatch(name)]
    return sorted({_SHARD.sub(r"\g<stem>\g<suffix>.index.json", name) for name in weights}, key=natural_order)


def choose(names: Iterable[str], where: object) -> str:
    """The file that holds the weights, or lists their shards, among those of a folder or a repository."""
    found = _weights_among(names)
    if not found:
        raise SegauditError(f"{where} holds no weights: no file in it ends in {', '.join(SUFFIXES)}.")
    if len(found) > 1:
        raise SegauditError(f"{where} holds {len(found)} checkpoints. Name one, such as {where}/{found[0]}.")
    return found[0]


def companions(file: Path) -> list[str]:
    """What must lie beside a file: the shards that an index lists, or an adapter's configuration."""
    if not file.name.endswith(".index.json"):
        return [ADAPTER_CONFIG] if file.name in _ADAPTERS else []
    try:
        return sorted(set(json.loads(file.read_bytes())["weight_map"].values()))
    except OSError as error:
        raise SegauditError(f"Cannot read {file}, which lists the shards: {error.strerror}.") from error
    except (ValueError, KeyError) as error:
        raise SegauditError(f"{file} is not an index of a checkpoint's shards.") from error


def _contents(folder: Path) -> tuple[list[Path], list[Path]]:
    """A folder's checkpoints, and its subfolders."""
    entries = list(folder.glob("[!.]*"))
    files = _weights_among(entry.name for entry in entries if not entry.is_dir())
    return [folder / name for name in files], [entry for entry in entries if entry.is_dir()]


def is_export(path: Path) -> bool:
    """Whether this is an ONNX file, or a folder of them with no checkpoint."""
    if path.is_dir():
        return not _contents(path)[0] and bool(onnx_files.files_in(path))
    return path.suffix == ".onnx" and path.is_file()


def models_in(path: Path) -> dict[str, Path]:
    """The models of a folder of epochs, by name and in natural order. Empty if `path` is one model, or none.

    Epochs are files, or subfolders with one checkpoint each. A folder that `save_pretrained` wrote to is
    that model, whatever lies below it; there a pattern such as `run/checkpoint-*` takes the epochs.
    """
    if path.is_dir():
        files, folders = _contents(path)
        if is_export(path):
            files, folders = onnx_files.exports_in(path), []
        if files:
            folders = [folder for folder in folders if folder.name.startswith("checkpoint-")]
        if files and files[0].name in STANDARD:
            if folders:
                log.warning(
                    f"{path} is taken as its final model. For its epochs, give '{path}/checkpoint-*'."
                )
            return {}
        if len(files) == 1 and not folders:
            return {}
    elif "*" in path.name and not path.exists():
        files, folders = _matching(path)
    else:
        return {}
    names = {file: Path(file.name.removesuffix(".index.json")).stem for file in files}
    names |= {folder: folder.name for folder in folders if len(_contents(folder)[0]) == 1}
    uses = Counter(names.values())
    models = {name if uses[name] == 1 else found.name: found for found, name in names.items()}
    return {name: models[name] for name in sorted(models, key=natural_order)}


def _matching(pattern: Path) -> tuple[list[Path], list[Path]]:
    """The checkpoints and the folders whose names match a pattern."""
    entries = [entry for entry in pattern.parent.glob("[!.]*") if entry.match(pattern.name)]
    files = [
        entry for entry in entries if not entry.is_dir() and _weights_among([entry.name]) == [entry.name]
    ]
    return files, [entry for entry in entries if entry.is_dir()]


def local_files(path: Path) -> list[Path]:
    """The weights at a path, which may be a folder as `save_pretrained` leaves it."""
    if path.is_dir():
        names = [entry.name for entry in path.glob("*") if not entry.is_dir()]
        if not _weights_among(names) and (epochs := list(models_in(path).values())):
            raise SegauditError(f"{path} is a folder of checkpoints. Name one, such as {epochs[-1]}.")
        path /= choose(names, path)
    if path.name.endswith(".index.json"):
        return [path.parent / name for name in companions(path)]
    config = path.with_name(ADAPTER_CONFIG)
    return [path, config] if path.name in _ADAPTERS and config.is_file() else [path]


def is_adapter(files: Sequence[Path]) -> bool:
    """Whether `local_files` found a PEFT adapter's weights and configuration."""
    return files[-1].name == ADAPTER_CONFIG and len(files) == 2


def stated_side(weights: Path) -> int | None:
    """The input size in the config that transformers saved with these weights. SAM 2's shapes hide it."""
    if weights.name not in STANDARD and not _SHARD.fullmatch(weights.name):
        return None
    try:
        return json.loads(weights.with_name(CONFIG).read_bytes())["prompt_encoder_config"]["image_size"]
    except (OSError, ValueError, KeyError, TypeError):
        return None
