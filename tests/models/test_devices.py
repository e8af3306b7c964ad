"""What devices and their libraries need, as far as a CPU can show it."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import shrunken
import torch
from stand_in import StandIn, ellipse
from torch.utils._python_dispatch import TorchDispatchMode

import segaudit as sa
from segaudit.models import devices, tuning


def tf32():
    return torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32


def test_float32_is_never_tf32_and_the_users_setting_comes_back(request):
    seen = set()

    class Watched(StandIn):
        def _encode(self, *given):
            seen.add(tf32())
            return super()._encode(*given)

        def _decode(self, embedding, prompts, mask_choice):
            seen.add(tf32())
            if prompts.requires_grad:
                prompts.register_hook(lambda _: seen.add(tf32()))
            return super()._decode(embedding, prompts, mask_choice)

    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    torch.set_float32_matmul_precision("high")
    sa.attack(Watched(), ellipse(), "paper")
    assert (seen, tf32()) == ({(False, False)}, (True, True))


@pytest.mark.parametrize("family", ["sam2", "sam-hq", "stt"])
def test_nothing_is_asked_of_an_apple_gpu_that_it_gets_wrong_or_lacks(family, monkeypatch):
    operations, contiguous = set(), []

    class Recorded(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, arguments=(), options=None):
            operations.add(operation.overloadpacket.__name__)
            if "scaled_dot_product" in str(operation):
                contiguous.extend(x.is_contiguous() for x in arguments[:3])
            return operation(*arguments, **options or {})

    monkeypatch.setattr(devices, "_misreads_views", lambda device: True)
    model = shrunken.model(family, 128)
    with Recorded():
        model.predict(shrunken.scene(40, 60), [[20, 20]])
    assert contiguous and all(contiguous)
    assert not operations & {"index_copy_", "index_copy", "col2im"}


def test_each_mac_and_each_arm_core_has_its_own_name(monkeypatch):
    monkeypatch.setattr(devices, "_processor", devices._processor.__wrapped__)
    monkeypatch.setattr(devices.platform, "processor", lambda: "arm")
    monkeypatch.setattr(subprocess, "check_output", lambda *_, **__: "Apple M2 Pro\n")
    monkeypatch.setattr(Path, "read_text", lambda _: "CPU implementer\t: 0x41\nCPU part\t: 0xd0c\n" * 2)
    for system, name in (("darwin", "Apple M2 Pro"), ("linux", "arm 0x41 0xd0c")):
        monkeypatch.setattr(sys, "platform", system)
        assert devices.hardware("cpu").split(",")[0] == name


def test_the_quickest_batch_is_measured_once_a_machine(monkeypatch, tmp_path):
    monkeypatch.setenv("SEGAUDIT_BATCHES", str(tmp_path))
    clock = []
    monkeypatch.setattr(tuning.time, "process_time", lambda: sum(clock))
    assert tuning.quickest_batch("decoder", lambda size: clock.append({1: 5, 2: 3, 4: 4}[size])) == 2
    tuning._known.clear()  # as in a later process
    assert tuning.quickest_batch("decoder", lambda size: 1 / 0) == 2
    assert tuning.quickest_batch("another", lambda size: clock.append(size)) == 1


def test_the_measured_batch_is_used_and_changes_nothing_but_rounding(monkeypatch):
    model, image = shrunken.model("sam", 128), shrunken.scene(40, 60)
    boxes, sizes = np.array([5, 5, 30, 30]) + np.arange(tuning.WORTHWHILE)[:, None] / 4, set()
    measured = model.predict(image, boxes)
    monkeypatch.setattr(tuning, "quickest_batch", lambda *_: 1)
    model.each_batch(model.embed(image), boxes, "single", lambda _, decoded: sizes.add(len(decoded.scores)))
    assert sizes == {1}
    masks, scores = model.predict(image, boxes)
    assert scores == pytest.approx(measured[1], abs=1e-5) and (masks != measured[0]).mean() < 1e-4


@pytest.mark.parametrize(("given", "spins"), [({}, "0"), ({"OMP_WAIT_POLICY": "ACTIVE"}, "30000000000")])
def test_idle_threads_sleep_unless_the_user_says_otherwise(given, spins):
    library = Path(torch.__file__).parent / "lib/libgomp.so.1"
    if not library.exists():
        pytest.skip("this torch does not bring GNU's OpenMP")
    environment = {name: value for name, value in os.environ.items() if name != "OMP_WAIT_POLICY"}
    command = [sys.executable, "-c", f"import segaudit, ctypes; ctypes.CDLL({str(library)!r})"]
    shown = subprocess.run(
        command, env=environment | given | {"OMP_DISPLAY_ENV": "verbose"}, capture_output=True, text=True
    )
    assert f"GOMP_SPINCOUNT = '{spins}'" in shown.stderr
