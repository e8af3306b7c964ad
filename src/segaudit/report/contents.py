"""A book of several finished studies, with pages of its own, from a file that lists them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import yaml

from segaudit.bundle import LESSONS, ROOT
from segaudit.errors import SegauditError
from segaudit.report.book import Page, build_pages
from segaudit.study.manifest import NAME as MANIFEST


@dataclass(frozen=True)
class Contents:
    studies: list[Path]
    """The folders of those that can be measured again."""
    pages: list[Page]

    @classmethod
    def read(cls, file: Path) -> Self:
        """The file has `studies`, and `pages`: each notebook with its parameters."""
        listed = yaml.safe_load(file.read_bytes())
        pages = [Page(notebook, parameters or {}) for notebook, parameters in listed["pages"].items()]
        return cls([ROOT / folder for folder in listed["studies"]], pages)

    def build(self, out: Path, *, lessons: bool = True) -> Path:
        """Write the book, and return its front page. Only the `lessons` run a model."""
        if (out / MANIFEST).exists():
            raise SegauditError(f"{out} holds a study, whose book this would replace. Choose another --out.")
        taught = [Page(f"lessons/{path.stem}") for path in LESSONS] if lessons else []
        return build_pages([*self.pages, *taught], out)
