"""What each kind of device needs, to give the same answers as the others."""

import platform
import re
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from segaudit.errors import SegauditError


def choose_device(device: str | torch.device | None = None) -> torch.device:
    """The device asked for, checked; without one CUDA, else Apple's GPU, else the CPU."""
    if device in (None, "auto"):
        device = "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
    try:
        return torch.zeros(1, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise SegauditError(
            f"Device '{device}' cannot be used here. Try cpu, cuda, cuda:1 or mps."
        ) from error


def hardware(device: str | torch.device | None = None) -> str:
    """What a timing on `device` ran on: the GPU's name, or the processor's with the threads in use.

    Virtual machines give processors of many generations one name, so the vector instructions are named too.
    """
    device = choose_device(device)
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type != "cpu":
        return f"{_processor()}, {device.type}"
    threads = torch.get_num_threads()
    plural = "s" if threads > 1 else ""
    return f"{_processor()}, {torch.backends.cpu.get_cpu_capability()}, {threads} thread{plural}"


@cache
def _processor() -> str:
    if sys.platform == "darwin":  # where `platform` calls every Apple chip "arm"
        return subprocess.check_output(
            ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"], text=True
        ).strip()
    details = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    if named := re.search(r"^model name\s*: (.+)", details, re.MULTILINE):
        return named[1]
    numbers = re.findall(
        r"^CPU (?:implementer|part)\s*: (.+)", details, re.MULTILINE
    )  # Arm cores have no name
    return " ".join([platform.processor() or platform.machine(), *dict.fromkeys(numbers)])


def is_out_of_memory(error: RuntimeError) -> bool:
    """Only CUDA has an exception for it. Apple's GPUs and the CPU say so in words."""
    words = "out of memory|Invalid buffer size|can't allocate memory|not enough memory"
    return isinstance(error, torch.OutOfMemoryError) or bool(re.search(words, str(error)))


def attention(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None = None) -> Tensor:
    """Scaled dot-product attention."""
    # On Apple's GPUs torch 2.8 to 2.11 misread views with 8 queries or fewer: pytorch issues 163597, 181133.
    if _misreads_views(q.device):
        q, k, v = q.contiguous(), k.contiguous(), v.contiguous()
    return F.scaled_dot_product_attention(q, k, v, bias)


def _misreads_views(device: torch.device) -> bool:
    return device.type == "mps"


class _Switch(NamedTuple):
    read: Callable[[], Any]
    write: Callable[[Any], None]
    exact: Any

    @classmethod
    def of(cls, owner: object, name: str, exact: Any) -> "_Switch":
        return cls(partial(getattr, owner, name), partial(setattr, owner, name), exact)


def _switches() -> list[_Switch]:
    """Torch's older switches, then those that it has had since 2.9. It raises if the two sets disagree."""
    backends: Any = torch.backends
    switches = [
        _Switch.of(backends.cudnn, "allow_tf32", False),
        _Switch(torch.get_float32_matmul_precision, torch.set_float32_matmul_precision, "highest"),
    ]
    if hasattr(backends, "fp32_precision"):
        cuda = backends.cudnn.conv, backends.cudnn.rnn, backends.cuda.matmul
        owners = *cuda, backends.mkldnn.conv, backends.mkldnn.matmul
        switches += [_Switch.of(owner, "fp32_precision", "ieee") for owner in owners]
    return switches


class _TrueFloat32:
    """A context in which float32 is not rounded to TF32, as cuDNN's convolutions are by default.

    The switches belong to the process, so they are put back when the last thread leaves.
    """

    def __init__(self) -> None:
        self._lock, self._inside = Lock(), 0
        self._before: list[tuple[_Switch, Any]] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._before = []
                for switch in _switches():
                    with suppress(RuntimeError):  # an older one cannot be read once a newer one has been set
                        self._before.append((switch, switch.read()))
                for switch in _switches():
                    switch.write(switch.exact)
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                for switch, value in self._before:
                    switch.write(value)


true_float32 = _TrueFloat32()
