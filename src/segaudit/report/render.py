"""The one renderer: a DataFrame, figures or sentences become escaped HTML, with an anchor and downloads.

The HTML holds its pictures and downloads as data URLs, so a notebook shows everything and writes no file.
For the book, `unpack` takes them out as files.
"""

import base64
import hashlib
import io
import mimetypes
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape

import pandas as pd
from IPython.display import DisplayHandle
from markupsafe import Markup
from matplotlib.figure import Figure
from PIL import Image

from segaudit.analysis import POOLED, TOGETHER
from segaudit.errors import SegauditError
from segaudit.plots.style import to_pdf, to_svg
from segaudit.report.tabular import PrintedTable
from segaudit.statistics import MIN_GROUPS

NOT_MEASURED = "Not measured in this study."
MOST_CELLS = 1600
"""Of one table on a page, which keeps the page light. Its downloads have every row."""
_ON_POOLING = (
    f"In the mean over datasets each counts equally, and those under {MIN_GROUPS} images or patients "
    "are left out unless all are."
)
_ON_INTERVALS = f"We give no interval under {MIN_GROUPS} images or patients, or for equal values."
_NAME = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")
_INTERVAL = re.compile(r"\([-+\d.,%]+ to [-+\d.,%]+\)")
_ASSET = re.compile(r' (?P<attribute>src|data-source)="data:(?P<kind>[\w/+]+);base64,(?P<data>[\w+/=]*)"')
_DOWNLOAD = re.compile(
    r' download="(?P<name>[a-z0-9-]+\.\w+)" href="data:[\w/+-]+;base64,(?P<data>[\w+/=]*)"'
)
_KINDS = {
    "csv": ("CSV", "text/csv"),
    "tex": ("LaTeX", "application/x-tex"),
    "pdf": ("PDF", "application/pdf"),
}


@dataclass(frozen=True, repr=False)
class Shown:
    """What a cell shows: `html` in the book and in Jupyter, and `text` elsewhere. Add two to show both."""

    html: str = ""
    text: str = ""

    def __add__(self, other: "Shown") -> "Shown":
        return Shown(self.html + other.html, "\n".join(filter(None, (self.text, other.text))))

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return f'<div class="segaudit mathjax_ignore tex2jax_ignore">{self.html}</div>'

    def folded(self, summary: str) -> "Shown":
        return Shown(f"<details><summary>{escape(summary)}</summary>{self.html}</details>", self.text)


@dataclass(frozen=True)
class Picture:
    """A chart or a photograph, with the words under it."""

    image: Figure | Image.Image
    title: str = ""
    inverts: bool = True
    """Whether a chart follows the dark theme. A colour map must not."""


def _data_url(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _download(name: str, extension: str, content: bytes) -> str:
    label, kind = _KINDS[extension]
    return f'<a class="download" download="{name}.{extension}" href="{_data_url(content, kind)}">{label}</a>'


def note(words: str) -> Shown:
    """A remark in small print."""
    return Shown(f'<p class="aside">{escape(words)}</p>', words) if words else Shown()


def _table(frame: pd.DataFrame, table: PrintedTable, name: str, caption: str) -> Shown:
    rows = MOST_CELLS // len(table.columns)
    remarks = [caption]
    if "dataset" in frame and (frame["dataset"] == POOLED).any():
        remarks.append(_ON_POOLING)
    if table.lacks_intervals:
        remarks.append(_ON_INTERVALS)
    if table.rows > rows:
        remarks.append(f"These are the first {rows:,} rows. The downloads have all {table.rows:,}.")
    words = " ".join(filter(None, remarks))
    links = f"{_download(name, 'csv', table.csv().encode())} {_download(name, 'tex', table.latex().encode())}"
    html = f'<figcaption class="aside">{escape(words)} {links}</figcaption>{table.html(rows)}'
    return Shown(f'<figure id="table-{name}">{html}</figure>', f"{words}\n{table.text()}".strip())


def _panel(picture: Picture, name: str, caption: str) -> str:
    if isinstance(picture.image, Figure):
        width, height = (round(96 * inches) for inches in picture.image.get_size_inches())
        link = _download(name, "pdf", to_pdf(picture.image))
        source, style = (
            _data_url(to_svg(picture.image), "image/svg+xml"),
            "chart" if picture.inverts else "map",
        )
    else:
        picture.image.convert("RGB").save(jpeg := io.BytesIO(), "JPEG", quality=85)
        (width, height), link = picture.image.size, ""
        source, style = _data_url(jpeg.getvalue(), "image/jpeg"), "picture"
    described = escape(f"{picture.title} {caption}".strip())
    attributes = (
        f'class="{style} dark-light" loading="lazy" width="{width}" height="{height}" alt="{described}"'
    )
    return (
        f'<div class="panel"><img {attributes} src="{source}"><div>{escape(picture.title)} {link}</div></div>'
    )


def _figure(pictures: Sequence[Picture], name: str, caption: str, columns: int) -> Shown:
    """Panels side by side, or one under another on a phone."""
    names = [name] if len(pictures) == 1 else [f"{name}-{place + 1}" for place in range(len(pictures))]
    panels = "".join(_panel(picture, file, caption) for picture, file in zip(pictures, names, strict=True))
    narrowest = f"max(min({640 // columns}px - 2em, 100%), {100 // (columns + 1) + 1}%)"
    layout = f"display:grid;gap:1em;grid-template-columns:repeat(auto-fit,minmax({narrowest},1fr))"
    html = f'<div style="{layout}">{panels}</div><figcaption class="aside">{escape(caption)}</figcaption>'
    text = "\n".join(filter(None, [*(picture.title for picture in pictures), caption]))
    return Shown(f'<figure id="figure-{name}">{html}</figure>', text)


def _sentences(
    sentences: Sequence[str], name: str, titles: Mapping[str, str], links: Mapping[str, str]
) -> Shown:
    """Intervals are set back, so that the eye finds the values."""
    marked = [_INTERVAL.sub(r"<small>\g<0></small>", escape(sentence)) for sentence in sentences]
    for place, sentence in enumerate(sentences):
        if sentence in titles:
            marked[place] = f"<b>{escape(titles[sentence])}</b> {marked[place]}"
        if sentence in links:
            marked[place] += f' <a href="{escape(links[sentence])}">Evidence</a>'
    items = "".join(f"<li>{sentence}</li>" for sentence in marked)
    html = f"<p>{marked[0]}</p>" if len(marked) == 1 else f"<ul>{items}</ul>"
    text = "\n".join(f"{titles.get(sentence, '')} {sentence}".lstrip() for sentence in sentences)
    return Shown(f'<div class="finding" id="text-{name}">{html}</div>', text)


def show(
    result: pd.DataFrame | Figure | Picture | str | Iterable[Picture | Figure] | Iterable[str],
    name: str,
    caption: str = "",
    *,
    titles: Mapping[str, str] | None = None,
    forms: Mapping[str, str] | None = None,
    links: Mapping[str, str] | None = None,
    columns: int = 2,
    fold: str = "",
    empty: str = NOT_MEASURED,
) -> Shown:
    """Show a table at `#table-name`, pictures at `#figure-name`, or sentences at `#text-name`.

    In a table, `x`, `x_low` and `x_high` share a cell, as do `x_change`, its two ends and `x_verdict`.
    Metrics bring their own headings and formats. `titles` and `forms` give those of other columns, and
    `links` give a column or a sentence an address. A sentence's title stands before it, in bold. Pictures
    stand in up to `columns`. With `fold`, the result is folded under those words. A result with nothing in it
    is replaced by the note `empty`. `Markup` is HTML that its maker has escaped, and is shown as a figure.
    """
    if not _NAME.fullmatch(name):
        raise SegauditError(f"{name!r} names an anchor and files, so it takes only a-z, 0-9 and hyphens.")
    if isinstance(result, Markup):
        html = f'{result}<figcaption class="aside">{escape(caption)}</figcaption>'
        shown = Shown(f'<figure id="figure-{name}">{html}</figure>', caption)
    elif isinstance(result, pd.DataFrame):
        if result.empty:
            return note(empty)
        shown = _table(result, PrintedTable(result, titles or {}, forms or {}, links or {}), name, caption)
    else:
        items = [result] if isinstance(result, Figure | Picture | str) else list(result)
        if not items:
            return note(empty)
        sentences = [item for item in items if isinstance(item, str)]
        drawn = [item for item in items if not isinstance(item, str)]
        pictures = [item if isinstance(item, Picture) else Picture(item) for item in drawn]
        shown = (
            _figure(pictures, name, caption, columns)
            if pictures
            else _sentences(sentences, name, titles or {}, links or {})
        )
    return shown.folded(fold) if fold else shown


def per_dataset(draw: Callable[[pd.DataFrame], Figure], rows: pd.DataFrame, most: int = 3) -> list[Picture]:
    """`draw` for all datasets at once, and then for each, unless there are more than `most`.

    `rows` may be objects, or a result that has its pooled rows already.
    """
    parts = dict(list(rows.groupby("dataset", sort=False)))
    if len(parts) > 1 and not parts.keys() & {POOLED, TOGETHER}:
        parts = {TOGETHER: rows} | parts
    titles = list(parts) if len(parts) <= most + 1 else list(parts)[:1]
    return [Picture(draw(parts[title]), title) for title in titles]


class Finding:
    """A place at the top of a chapter for its conclusion, which the last cell fills."""

    def __init__(self) -> None:
        self._place = DisplayHandle()
        self._place.display(note("The last cell of this chapter writes its finding here."))

    def write(self, sentences: Iterable[str], titles: Mapping[str, str] | None = None) -> None:
        """A mapping gives each sentence the address of its evidence. `titles` are as in `show`."""
        links = sentences if isinstance(sentences, Mapping) else None
        self._place.update(show(sentences, "finding", titles=titles, links=links))


def without_repeats(html: str, earlier: str) -> str:
    """A table's standing remarks are left out where the `earlier` HTML of its page has made them."""
    for remark in (_ON_POOLING, _ON_INTERVALS):
        if remark in earlier:
            html = html.replace(f" {remark}", "")
    return html


def unpack(html: str, page: str) -> tuple[str, dict[str, bytes]]:
    """The HTML with links in place of its data URLs, and the files that they name, by path from the page."""
    files: dict[str, bytes] = {}

    def asset(found: re.Match[str]) -> str:
        content = base64.b64decode(found["data"])
        path = f"images/{hashlib.sha256(content).hexdigest()[:16]}{mimetypes.guess_extension(found['kind'])}"
        files[path] = content
        return f' {found["attribute"]}="{path}"'

    def download(found: re.Match[str]) -> str:
        path = f"downloads/{page}-{found['name']}"
        files[path] = base64.b64decode(found["data"])
        return f' download href="{path}"'

    return _DOWNLOAD.sub(download, _ASSET.sub(asset, html)), files
