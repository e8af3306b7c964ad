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


def write_csv(frame: pd.DataFrame, path: str | Path) -> Path:
    """Write `frame` in UTF-8, without its index, making the folder if need be."""
    path = Path(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        frame.map(as_text).rename(columns=as_text).to_csv(path, index=False, lineterminator="\r\n")
    except OSError as error:
        raise SegauditError(f"Cannot write {path}: {error.strerror}.") from error
    return path
