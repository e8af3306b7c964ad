"""What each reported number is. Gates, tables and sentences all read it here."""

import math
from dataclasses import dataclass
from typing import Literal

from segaudit.errors import require_known


@dataclass(frozen=True)
class Metric:
    """One column of results."""

    name: str
    title: str
    better: Literal["higher", "lower"] | None = "higher"
    """None for a number that describes, and does not judge."""
    bounds: tuple[float, float] = (0, 1)
    """The least and the most that it can be."""
    unit: str = ""
    unit_column: str | None = None
    """The column with each row's unit, where rows can differ in it. Such rows are never averaged together."""
    form: str = "z.3f"
    """How it is printed, as a format specification."""

    @property
    def worst(self) -> float:
        """What a failed measurement counts as: the bad end of the range, or NaN if that is open."""
        end = self.bounds[1] if self.better == "lower" else self.bounds[0]
        return float(end) if self.better and math.isfinite(end) else math.nan


_POSITIVE = (0, math.inf)

METRICS = {
    metric.name: metric
    for metric in (
        Metric("iou", "IoU"),
        Metric("dice", "Dice"),
        Metric("precision", "Precision"),
        Metric("recall", "Recall"),
        Metric("boundary_f1", "F1 at 2 px"),
        Metric("boundary_f1_relative", "F1 at 0.8% of diagonal"),
        Metric("boundary_iou", "Boundary IoU"),
        Metric("hd95", "HD95", "lower", _POSITIVE, unit_column="hd95_unit", form=".1f"),
        Metric("catastrophic", "Catastrophic", "lower", form=".1%"),
        Metric("confident_failure", "Confident failures", "lower", form=".1%"),
        # Beside a volume's own figures
        Metric("slice_dice", "Dice, mean of slices"),
        Metric("slice_hd95", "HD95, mean of slices", "lower", _POSITIVE, unit_column="hd95_unit", form=".1f"),
        # Geometry
        Metric("area_ratio", "Area over true area", None, _POSITIVE, form=".2f"),
        Metric("centroid_error", "Centroid error", "lower", _POSITIVE, unit="px", form=".1f"),
        Metric("components", "Components", None, _POSITIVE, form=".1f"),
        Metric("area_share", "Share of the image", None),
        Metric("aspect", "Width over height", None, _POSITIVE),
        Metric("solidity", "Solidity", None),
        # Cost
        Metric("seconds", "Time", "lower", _POSITIVE, unit="s", form=".3g"),
        Metric("peak_memory_mb", "Peak memory", "lower", _POSITIVE, unit="MiB", form=",.0f"),
        # Attacks
        Metric("iou_tight", "IoU-Tight"),
        Metric("iou_min", "IoU-Min"),
        Metric("iou_max", "IoU-Max"),
        Metric("iou_delta", "IoU-Delta", "lower"),
        Metric("boundary_iou_tight", "Boundary IoU, tight"),
        Metric("boundary_iou_min", "Boundary IoU, min"),
        Metric("boundary_iou_max", "Boundary IoU, max"),
        # Corrective clicks
        *(Metric(f"noc_{iou}", f"NoC@{iou}", "lower", (1, 20), form=".2f") for iou in (85, 90, 95)),
        *(Metric(f"nof_{iou}", f"NoF@{iou}", "lower", form=".1%") for iou in (85, 90, 95)),
        *(Metric(f"iou_at_{click}", f"IoU at click {click}") for click in (1, 3, 5, 10, 20)),
        Metric("iou_area", "Area under IoU by click"),
        Metric("worse_clicks", "Clicks that lower IoU", "lower", form=".1%"),
        Metric("iou_standard", "IoU-Standard"),
        Metric("iou_anywhere", "Mean IoU over the object"),
        # Heatmaps
        Metric("cliffs", "Cliffs", "lower", _POSITIVE, form=",.0f"),
        Metric("steepest_drop", "Steepest drop", "lower"),
        # Users' boxes
        Metric("iou_users", "IoU of simulated users"),
        Metric("score_error", "Error of the score", "lower"),
        Metric("iou_sd", "Deviation of IoU", "lower"),
        Metric("iou_range", "Best less worst IoU", "lower"),
        Metric("ciou_loss", "CIoU loss", "lower", _POSITIVE),
    )
}


def metric_called(name: str) -> Metric:
    require_known("metric", name, METRICS)
    return METRICS[name]
