"""From a study's tables to results: DataFrame in, DataFrame out.

An estimate is three plain columns: `iou`, `iou_low` and `iou_high`. Results have a row for each dataset and
model, and with several datasets the pooled rows come first.
"""

from segaudit.analysis.conditions import BASELINE, PROMPTS, stressed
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
from segaudit.analysis.measures import metric_of
from segaudit.analysis.reading import f1_by_tolerance, headline, objects, stored_mask, table
from segaudit.analysis.standings import CELL, Scorecard, headline_means, scorecard

__all__ = [
    "BASELINE",
    "CELL",
    "POOLED",
    "PROMPTS",
    "TOGETHER",
    "Scorecard",
    "by_class",
    "differences",
    "estimate",
    "f1_by_tolerance",
    "headline",
    "headline_means",
    "means",
    "metric_of",
    "objects",
    "overall",
    "scorecard",
    "stored_mask",
    "stressed",
    "summarise",
    "table",
    "verdict",
]
