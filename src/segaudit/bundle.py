"""Where the notebooks, the book's pages and the study files are: in the wheel, or else in the checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parents[1]
LESSONS = sorted((ROOT / "notebooks" / "lessons").glob("*.py"))
