import time

import numpy as np
import pytest
import torch
from stand_in import StandIn, ellipse

import segaudit as sa
from segaudit.measurements.latency import hardware, measure_latency


class Hungry(StandIn):
    """Holds 200 MiB while it encodes."""

    def _encode(self, image, frame):
        self.scratch = np.ones(200 * 2**20, np.uint8)
        time.sleep(0.2)
        del self.scratch
        return super()._encode(image, frame)


def test_every_run_encodes_and_a_model_is_warmed_up_once():
    model = StandIn()
    rows = measure_latency(model, ellipse(), 3)
    assert ([row["repeat"] for row in rows], model.encoded) == ([0, 1, 2], 4)
    measure_latency(model, ellipse(radii=(5, 5)), 2)
    assert model.encoded == 6
    assert {(row["memory_kind"], row["implementation"]) for row in rows} == {
        ("process", model.implementation)
    }
    assert f", {torch.get_num_threads()} thread" in rows[0]["hardware"] == hardware("cpu")
    assert torch.backends.cpu.get_cpu_capability() in hardware("cpu")


def test_the_clock_covers_encoding_and_decoding_but_not_the_warm_up(monkeypatch):
    model = StandIn()
    decoded = []
    decode = model._decode
    monkeypatch.setattr(model, "_decode", lambda *args: decoded.append(1) or decode(*args))
    monkeypatch.setattr(time, "perf_counter", lambda: 10 * model.encoded + len(decoded))
    assert [row["seconds"] for row in measure_latency(model, ellipse(), 2)] == [11, 11]


def test_peak_memory_is_this_models_and_not_an_earlier_ones():
    before, hungry, after = (
        measure_latency(kind(), ellipse())[0]["peak_memory_mb"] for kind in (StandIn, Hungry, StandIn)
    )
    assert hungry - before == pytest.approx(200, abs=30)
    assert after == pytest.approx(before, abs=30)


def test_a_model_that_takes_no_points_is_timed_on_the_tight_box():
    prompts = []
    measure_latency(sa.wrap(lambda image, box: prompts.append(box.tolist()) or ellipse().mask), ellipse())
    assert prompts == [[18, 14, 58, 42]] * 2


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_peak_gpu_memory_forgets_earlier_allocations():
    torch.empty(2**30, dtype=torch.uint8, device="cuda")
    (row,) = measure_latency(StandIn(device="cuda"), ellipse())
    assert (row["memory_kind"], row["hardware"]) == ("gpu", torch.cuda.get_device_name())
    assert 0 < row["peak_memory_mb"] - torch.cuda.memory_allocated() / 2**20 < 100
