"""A DataFrame as HTML, CSV, LaTeX and plain text. All four are made from the same printed cells."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from html import escape
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from segaudit import export
from segaudit.analysis import CELL, metric_of
from segaudit.analysis.published import PUBLISHED_BY

MISSING = "n/a"
TONES = {"better": "better", "gained": "better", "worse": "worse", "lost": "worse"}
"""The words that get a colour, with their CSS class."""
_TITLES = {"p": "p (Holm)"}
_FORMS = {"p": ".4f", "difference": "+.3f"}
_MOST_OPEN_ROWS = 16
_LONGEST_WORDS = 24
"""A column with more characters gets a whole line on a phone."""
_LATEX_SIGNS = str.maketrans(
    {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
)
"""What pandas leaves unescaped. The last two would be read as options at the start of a row."""
_PLAIN_RULES = "".join(f"\\providecommand{{\\{rule}rule}}{{\\hline}}%\n" for rule in ("top", "mid", "bottom"))
"""For a paper that does not load booktabs."""
_BEYOND_PDFLATEX = re.compile("[^ -~À-ÏÑ-Ýß-ïñ-ýÿ]")


def title_of(column: str) -> str:
    """A column's heading, from the catalogue of metrics if it is there."""
    if metric := metric_of(column):
        return f"{metric.title} ({metric.unit})" if metric.unit else metric.title
    words = column.replace("_", " ")
    return _TITLES.get(column, words[:1].upper() + words[1:])


def form_of(column: str) -> str | None:
    """A column's format specification, if it has one of its own."""
    return metric.form if (metric := metric_of(column)) else _FORMS.get(column)


def signed(form: str) -> str:
    """The format of a change. A small loss keeps its sign, so that an interval's side of zero shows."""
    return f"+{form.lstrip('+z')}"


def _printed(value: Any, form: str) -> str:
    """An empty string for a missing value."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    return format(value, form) if form else str(value)


def _as_number(printed: str) -> float | int | None:
    digits = printed.replace(",", "")
    if digits.endswith("%"):
        return float(f"{digits[:-1]}e-2")
    if digits.lstrip("+-").isdigit():
        return int(digits)
    return float(digits) if digits else None


def _latex_text(escaped: str) -> str:
    """A character that pdfLaTeX lacks is printed by XeLaTeX and LuaLaTeX, and named by pdfLaTeX."""
    printable = "".join(character if character.isprintable() else " " for character in escaped)
    return _BEYOND_PDFLATEX.sub(
        lambda found: rf"\ifdefined\Umathchar {found[0]}\else U+{ord(found[0]):04X}\fi{{}}",
        printable.translate(_LATEX_SIGNS),
    )


@dataclass(frozen=True)
class Column:
    title: str
    numeric: bool
    link: str | None
    parts: dict[str, list[str]]
    """The printed values of each of `CELL` that the column has."""

    def _part(self, name: str, row: int) -> str:
        return self.parts[name][row] if name in self.parts else ""

    def _interval(self, name: str, row: int) -> str:
        low, high = self._part(f"{name}_low", row), self._part(f"{name}_high", row)
        return f"{low} to {high}" if low else ""

    def _value(self, row: int) -> str:
        return self.parts[""][row] or (MISSING if self.numeric else "")

    def text(self, row: int) -> str:
        def with_interval(value: str, name: str) -> str:
            return f"{value} ({interval})" if (interval := self._interval(name, row)) else value

        change = with_interval(self._part("_change", row), "_change")
        return ", ".join(
            filter(None, [with_interval(self._value(row), ""), change, self._part("_verdict", row)])
        )

    def html(self, row: int) -> str:
        value, verdict = self._value(row), self._part("_verdict", row)
        content = f'<span class="{TONES[value]}">{value}</span>' if value in TONES else escape(value)
        if interval := self._interval("", row):
            content += f" <small>{interval}</small>"
        if change := f"{self._part('_change', row)} {verdict}".strip():
            colour = f" {TONES[verdict]}" if verdict in TONES else ""
            content += f' <span class="change{colour}">{escape(change)}</span>'
        if interval := self._interval("_change", row):
            content += f" <small>{interval}</small>"
        return f'<td{self._style} data-title="{escape(self.title)}">{content}</td>'

    def heading(self) -> str:
        title = escape(self.title)
        content = f'<a href="{escape(self.link)}">{title}</a>' if self.link else title
        return f'<th scope="col"{self._style}>{content}</th>'

    @cached_property
    def _style(self) -> str:
        if self.numeric:
            return ' class="number"'
        return ' class="long"' if max(map(len, self.parts[""]), default=0) > _LONGEST_WORDS else ""


class PrintedTable:
    """A DataFrame's values as they are shown. On the page, `dataset` heads sections of the other columns."""

    def __init__(
        self,
        frame: pd.DataFrame,
        titles: Mapping[str, str],
        forms: Mapping[str, str],
        links: Mapping[str, str],
    ) -> None:
        if any(frame.index.names):
            frame = frame.reset_index()
        frame = frame.rename(columns=str).infer_objects()
        if "measure" in frame:
            row_forms = [form_of(measure) for measure in frame.measure]
            frame["measure"] = [titles.get(measure) or title_of(measure) for measure in frame.measure]
        else:
            row_forms = [None] * len(frame)
        folded = {name + part for name in frame for part in CELL[1:]}
        self.rows = len(frame)
        self.columns: dict[str, Column] = {}
        for name in frame:
            if name in folded:
                continue
            kind = frame[name].dtype.kind
            form = forms.get(name) or form_of(name) or (",.0f" if kind in "iu" else "z.3f")
            cell_forms = [form if kind in "iuf" else ""] * self.rows
            if name == "difference" and name not in forms:  # each row is printed as its own measure is
                cell_forms = [signed(row_form or form) for row_form in row_forms]
            parts = {}
            for part in CELL:
                if name + part in frame:
                    part_forms = self._part_forms(part, cell_forms)
                    parts[part] = list(map(_printed, frame[name + part].tolist(), part_forms))
            self.columns[name] = Column(
                titles.get(name) or title_of(name), kind in "iuf", links.get(name), parts
            )

    @staticmethod
    def _part_forms(part: str, forms: list[str]) -> list[str]:
        if part == "_verdict":
            return [""] * len(forms)
        return [signed(form) for form in forms] if part.startswith("_change") else forms

    @property
    def _datasets(self) -> list[str]:
        """Each row's dataset, or an empty string if the table has none."""
        return self.columns["dataset"].parts[""] if "dataset" in self.columns else [""] * self.rows

    @property
    def lacks_intervals(self) -> bool:
        """Whether some value that should have an interval has none. Published figures do not count."""
        return any(
            value and not low and not dataset.startswith(PUBLISHED_BY)
            for column in self.columns.values()
            if "_low" in column.parts
            for dataset, value, low in zip(
                self._datasets, column.parts[""], column.parts["_low"], strict=True
            )
        )

    def _texts(self) -> pd.DataFrame:
        cells = [[column.text(row) for column in self.columns.values()] for row in range(self.rows)]
        return pd.DataFrame(cells, columns=[column.title for column in self.columns.values()])

    def text(self) -> str:
        texts = self._texts()
        return "\n".join(" | ".join(cells) for cells in [list(texts), *texts.to_numpy().tolist()])

    def csv(self) -> str:
        """Numbers have the digits that the page shows, and each end of an interval has a column."""
        series = []
        for column in self.columns.values():
            for part, printed in column.parts.items():
                values = list(map(_as_number, printed)) if column.numeric and part != "_verdict" else printed
                series.append(pd.Series(values, name=column.title + part.replace("_", " "), dtype=object))
        return export.to_csv(pd.concat(series, axis=1))

    def latex(self) -> str:
        styler = self._texts().style.hide(axis="index")
        styler = styler.format(_latex_text, escape="latex").format_index(_latex_text, escape="latex", axis=1)
        alignment = "".join("r" if column.numeric else "l" for column in self.columns.values())
        return _PLAIN_RULES + styler.to_latex(column_format=alignment, hrules=True)

    @property
    def _has_sections(self) -> bool:
        """Rows that are in some other order, such as a ranking, keep it, and show the dataset as a column."""
        if "dataset" not in self.columns or "model" not in self.columns:
            return False
        runs = [dataset for dataset, _ in groupby(self._datasets)]
        return len(runs) == len(set(runs))

    def html(self, rows: int) -> str:
        """The first `rows`. A long table shows its first dataset, and folds the others."""
        sectioned = self._has_sections
        columns = [column for name, column in self.columns.items() if name != "dataset" or not sectioned]
        datasets = self._datasets if sectioned else [""] * self.rows
        sections = []
        for dataset, members in groupby(range(min(rows, self.rows)), datasets.__getitem__):
            heading = f'<tr><th colspan="{len(columns)}" scope="rowgroup">{escape(dataset)}</th></tr>'
            lines = [f"<tr>{''.join(column.html(row) for column in columns)}</tr>" for row in members]
            sections.append(f"<tbody>{heading if dataset else ''}{''.join(lines)}</tbody>")

        def grid(bodies: list[str]) -> str:
            head = f"<thead><tr>{''.join(column.heading() for column in columns)}</tr></thead>"
            return f'<div class="scroll" tabindex="0"><table>{head}{"".join(bodies)}</table></div>'

        if len(sections) < 2 or self.rows <= _MOST_OPEN_ROWS:
            return grid(sections)
        return f"{grid(sections[:1])}<details><summary>By dataset</summary>{grid(sections[1:])}</details>"
