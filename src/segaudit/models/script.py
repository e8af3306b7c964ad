"""A model that a user defines in a Python file."""

import hashlib
import importlib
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

_neighbours: dict[str, Path] = {}
"""The modules that the latest file brought in from its own folder, by name."""
_added_to_path: list[str] = []


def _forget_latest_file() -> None:
    """Its neighbours may have been edited since, and another file's may have the same names."""
    while _neighbours:
        sys.modules.pop(_neighbours.popitem()[0], None)
    while _added_to_path:
        if (folder := _added_to_path.pop()) in sys.path:
            sys.path.remove(folder)
    importlib.invalidate_caches()


def _note_neighbours(folder: Path, imported_before: set[str]) -> None:
    for name in sys.modules.keys() - imported_before:
        file = Path(getattr(sys.modules[name], "__dict__", {}).get("__file__") or "")
        package = folder / name.partition(".")[0]
        if file.suffix == ".py" and (file == package.with_suffix(".py") or file.is_relative_to(package)):
            _neighbours[name] = file


def run(path: Path, device: Any) -> dict[str, Any]:
    """Run the file, which finds `device` defined and can import its neighbours. Gives its variables."""
    given = {"device": choose_device(device)}
    _forget_latest_file()
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
        _added_to_path.append(str(path.parent))
    imported_before, wrote_no_bytecode = set(sys.modules), sys.dont_write_bytecode
    sys.dont_write_bytecode = True  # which would hide an edit of the same length within the same second
    try:
        variables = runpy.run_path(str(path), given)
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        where = f" at line {lines[-1]}" if lines else ""
        raise SegauditError(f"{path} failed{where}: {error!r}") from error
    finally:
        sys.dont_write_bytecode = wrote_no_bytecode
        _note_neighbours(path.parent, imported_before)
    if not isinstance(variables.get("model"), Model):
        raise SegauditError(f"{path} must define `model`, as in `model = segaudit.wrap(function)`.")
    return variables


def _networks(value: Any) -> list[nn.Module]:
    """A network is usually a variable of the file, or an attribute of one, such as a predictor."""
    if isinstance(value, nn.Module):
        return [value]
    attributes = {} if inspect.ismodule(value) else getattr(value, "__dict__", {})
    return [attribute for attribute in attributes.values() if isinstance(attribute, nn.Module)]


def digest(path: Path, variables: dict[str, Any]) -> str:
    """For the file that was run last, a hash of its neighbours, its networks, and its `depends_on`."""
    values = list(variables.values())
    imported = {Path(getattr(inspect.getmodule(value), "__file__", None) or "") for value in values}
    neighbours = {file for file in imported if file.parent == path.parent} | set(_neighbours.values())
    listed = variables.get("depends_on", [])
    listed = [listed] if isinstance(listed, str | Path) else listed
    files = [*sorted(neighbours), *(path.parent / file for file in listed)]
    total = hashlib.sha256(sources.digest(files).encode())
    for value in values:
        for network in _networks(value):
            for tensor in (*network.parameters(), *network.buffers()):
                total.update(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return total.hexdigest()
