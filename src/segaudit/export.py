"""Tables as CSV files that a spreadsheet can open safely."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from segaudit.errors import SegauditError

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def as_text(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula. Numbers pass unchanged."""
    if isinstance(value, str) and value.lstrip(" '").startswith(FORMULA_STARTS):
        return f"'{value}"
    return value.tolist() if isinstance(value, np.ndarray) else value


def from_text(cell: str) -> str:
    """The inverse of `as_text`."""
    return cell[1:] if as_text(cell[1:]) == cell != cell[1:] else cell


def to_csv(frame: pd.DataFrame) -> str:
    """The text of a CSV file of `frame`, without its index."""
    return frame.map(as_text).rename(columns=as_text).to_csv(index=False, lineterminator="\r\n")


def write_csv(frame: pd.DataFrame, path: str | Path) -> Path:
    """Write `frame` in UTF-8, without its index, making the folder if need be."""
    path = Path(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(to_csv(frame), encoding="utf-8", newline="")
    except OSError as error:
        raise SegauditError(f"Cannot write {path}: {error.strerror}.") from error
    return path
