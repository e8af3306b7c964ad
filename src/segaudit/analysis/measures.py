"""What a result's column measures."""

from dataclasses import replace

from segaudit.metric_catalogue import METRICS, Metric
from segaudit.tables import TABLES


def metric_of(column: str) -> Metric | None:
    """From the catalogue, or from a table that brings its own. `hd95_mm` is HD95 with the unit mm."""
    known = {metric.name: metric for table in TABLES.values() for metric in table.metrics} | METRICS
    if column in known:
        return known[column]
    stem, _, unit = column.rpartition("_")
    if stem in known and known[stem].unit_column not in (None, column):
        return replace(known[stem], unit=unit, unit_column=None)
    return None
