"""The quickest batch on this processor, which depends on the size of its caches.

A batch's size decides how sums round. So it is measured once and written down, and a study gives the same
bits each time that it runs on a machine.
"""

import hashlib
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import torch

from segaudit.models.devices import hardware

SIZES = (1, 2, 4)
WORTHWHILE = 32
"""Prompts. Fewer are decoded in batches of the largest size."""
_TURNS = 3
_known: dict[Path, int] = {}


def quickest_batch(decoder: str, decode: Callable[[int], None]) -> int:
    """Of `SIZES`, that at which `decode(size)` takes least processor time. `decoder` names what it runs."""
    key = hashlib.sha256(f"{decoder} {hardware('cpu')} {torch.__version__}".encode()).hexdigest()[:16]
    path = Path(os.environ.get("SEGAUDIT_BATCHES") or "~/.cache/segaudit/batches", key).expanduser()
    if path not in _known:
        _known[path] = _read(path) or _agree(path, _measure(decode))
    return _known[path]


def _measure(decode: Callable[[int], None]) -> int:
    seconds = dict.fromkeys(SIZES, float("inf"))
    for size in SIZES * _TURNS:
        start = time.process_time()
        decode(size)
        seconds[size] = min(seconds[size], time.process_time() - start)
    return min(SIZES, key=seconds.__getitem__)


def _read(path: Path) -> int | None:
    with suppress(OSError, ValueError):
        if (size := int(path.read_text())) in SIZES:
            return size
    return None


def _agree(path: Path, size: int) -> int:
    """Of workers that measured at once, the first to write decides. If none can, the largest size."""
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x") as file:
            file.write(str(size))
    return _read(path) or SIZES[-1]
