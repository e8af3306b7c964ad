"""What a hardened checkpoint says of its training. Reading a safetensors file's record needs no torch."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError
from safetensors import SafetensorError, safe_open

from segaudit.errors import SegauditError

KEY = "segaudit"
"""Of the record in a safetensors file's metadata, or in the `_metadata` of a pickled state dict."""


class TrainingRecord(BaseModel):
    """It names no file, patient or dataset."""

    model_config = ConfigDict(frozen=True)

    images: tuple[str, ...] = ()
    """The `image_digest` of every image that trained these weights, in this hardening or an earlier one."""
    base: str = ""
    """The fingerprint of the model that was hardened."""
    preprocessing: str = ""
    origin: str = ""
    """A digest of all that decided the weights: the base, the objects and the settings."""


def image_digest(image: np.ndarray) -> str:
    """Of the pixels alone, so that neither a file's name nor its lossless format changes it."""
    total = hashlib.sha256(repr(image.shape).encode())
    total.update(np.ascontiguousarray(image).data)
    return total.hexdigest()[:16]


def read_record(file: Path) -> TrainingRecord | None:
    """None for a checkpoint that has no record. The loader, not this, reports a file that is damaged."""
    text = _metadata(file).get(KEY)
    try:
        return None if text is None else TrainingRecord.model_validate_json(text)
    except ValidationError as error:
        raise SegauditError(f"Cannot load {file}: its record of training images is damaged.") from error


def _metadata(file: Path) -> dict[str, Any]:
    try:
        with safe_open(file, "numpy") as tensors:
            return tensors.metadata() or {}
    except SafetensorError:
        from segaudit.models.checkpoints import pickled_metadata

        return pickled_metadata(file)
