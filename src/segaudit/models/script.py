"""A model that a user defines in a Python file."""

import hashlib
import inspect
import runpy
import sys
import traceback
from pathlib import Path
from typing import Any

import torch
from torch import nn

from segaudit.errors import SegauditError
from segaudit.models import sources
from segaudit.models.base import Model, choose_device


def run(path: Path, device: Any) -> dict[str, Any]:
    """Run the file, which finds `device` defined and can import its neighbours. Gives its variables."""
    given = {"device": choose_device(device)}
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    try:
        variables = runpy.run_path(str(path), given)
    except Exception as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
        ]
        where = f" at line {lines[-1]}" if lines else ""
        raise SegauditError(f"{path} failed{where}: {error!r}") from error
    if not isinstance(variables.get("model"), Model):
        raise SegauditError(f"{path} must define `model`, as in `model = segaudit.wrap(function)`.")
    return variables


def digest(path: Path, variables: dict[str, Any]) -> str:
    """A hash of the neighbours that the file imports, the networks that it holds, and its `depends_on`."""
    values = list(variables.values())
    imported = {Path(getattr(inspect.getmodule(value), "__file__", None) or "") for value in values}
    listed = variables.get("depends_on", [])
    listed = [listed] if isinstance(listed, str | Path) else listed
    files = sorted(file for file in imported if file.parent == path.parent)
    total = hashlib.sha256(sources.digest([*files, *(path.parent / file for file in listed)]).encode())
    # A network is usually a variable of the file, or an attribute of one: of a predictor, or of a `Model`.
    for value in values:
        plain = not isinstance(value, nn.Module) and not inspect.ismodule(value)
        for held in getattr(value, "__dict__", {}).values() if plain else [value]:
            for tensor in [*held.parameters(), *held.buffers()] if isinstance(held, nn.Module) else []:
                total.update(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return total.hexdigest()
