"""Time and memory from an image to its mask."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from segaudit.datasets.sample import Sample
from segaudit.tables.base import Cost, Request, Rows, Table, Variant, known_metrics
from segaudit.tables.sections import Count, Section, Size

if TYPE_CHECKING:
    from segaudit.models.base import Model

CPU_OBJECTS = 2
CPU_REPEATS, GPU_REPEATS = 2, 5


class LatencySettings(Section):
    repeats: Annotated[Count, Field(le=1000)] | None = None


def _is_cpu(device: str | None) -> bool:
    from segaudit.models.base import choose_device

    return choose_device(device).type == "cpu"


class Latency(Table[LatencySettings]):
    name = "latency"
    section = LatencySettings
    timed = True
    metrics = known_metrics("seconds", "peak_memory_mb")
    scorecard = {"seconds": "Time"}
    chapter = "primary"

    def default_size(self, device: str | None) -> Size:
        return CPU_OBJECTS if _is_cpu(device) else self.size

    def variants(self, request: Request[LatencySettings]) -> Iterator[Variant]:
        from segaudit.measurements.latency import hardware

        repeats = request.settings.repeats or (CPU_REPEATS if _is_cpu(request.device) else GPU_REPEATS)
        yield {"repeats": repeats, "mask_choice": request.mask_choice, "hardware": hardware(request.device)}

    def cost(self, variant: Variant, pixels: int) -> Cost:
        return Cost(prompts=1, encodings=variant["repeats"])

    def run(self, model: "Model", sample: Sample, variant: Variant, progress: Path | None = None) -> Rows:
        from segaudit.measurements.latency import measure_latency

        return measure_latency(model, sample, variant["repeats"], variant["mask_choice"])

    def failed_rows(self, variant: Variant) -> Rows:
        return []  # there is no worst time
