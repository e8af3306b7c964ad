"""From a study's tables to results: DataFrame in, DataFrame out.

An estimate is three plain columns: `iou`, `iou_low` and `iou_high`. Results have a row for each dataset and
model, and with several datasets the pooled rows come first.
"""

from segaudit.analysis.estimates import (
    POOLED,
    TOGETHER,
    by_class,
    differences,
    estimate,
    means,
    overall,
    summarise,
    verdict,
)
from segaudit.analysis.reading import objects, stored_mask, table

__all__ = [
    "POOLED",
    "TOGETHER",
    "by_class",
    "differences",
    "estimate",
    "means",
    "objects",
    "overall",
    "stored_mask",
    "summarise",
    "table",
    "verdict",
]
