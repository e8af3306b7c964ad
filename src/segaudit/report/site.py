"""From executed notebooks to the files of a web site, with Jupyter Book."""

import copy
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path

import nbformat
import yaml
from nbformat import NotebookNode

from segaudit.bundle import ROOT
from segaudit.report import installing
from segaudit.report.render import unpack, without_repeats

_JUPYTER_BOOK = "from jupyter_book.cli.main import main; main()"
_REFERENCE = re.compile(r"\{doc\}`(?:(?P<words>[^`<]+?)\s*<)?(?P<page>[\w-]+)>?`")
_EAGER_IMAGE = re.compile(rb'<img (?![^>]*\bloading=)(?=[^>]*src="_images/)')


def _without_dead_references(text: str, pages: Collection[str]) -> str:
    """A reference to a chapter that this book lacks becomes plain words."""

    def replacement(found: re.Match[str]) -> str:
        if found["page"] in pages:
            return found[0]
        return found["words"] or f"the {found['page']} chapter (not in this book)"

    return _REFERENCE.sub(replacement, text)


def _fold(cell: NotebookNode, tag: str, label: str) -> None:
    cell.metadata.tags = [tag]
    cell.metadata.setdefault("mystnb", {}).update(code_prompt_show=label, code_prompt_hide="Hide")


def _fold_set_up(notebook: NotebookNode) -> None:
    """The imports and the parameters become one folded cell, so that a page opens on its finding."""
    cells = notebook.cells
    places = [place for place, cell in enumerate(cells) if "parameters" in cell.metadata.tags]
    if not places:
        return
    parameters = cells[places[0]]
    imports = [cell for cell in cells[: places[0]] if cell.cell_type == "code" and not cell.outputs]
    parameters.source = "\n\n".join(cell.source for cell in [*imports, parameters])
    _fold(parameters, "hide-input", "Imports and parameters")
    notebook.cells = [cell for cell in cells if cell not in imports]


def _fold_empty_sections(notebook: NotebookNode) -> None:
    """Of an `optional` section with no table or picture, only the code stays, which later cells may need."""
    sections: list[list[NotebookNode]] = [[]]
    for cell in notebook.cells:
        if cell.cell_type == "markdown" and cell.source.startswith("## "):
            sections.append([])
        sections[-1].append(cell)

    notebook.cells = sections[0]
    for section in sections[1:]:
        outputs = [output.get("data", {}) for cell in section for output in cell.get("outputs", ())]
        is_empty = not any("<figure" in output.get("text/html", "") for output in outputs)
        if is_empty and "optional" in section[0].metadata.tags:
            code = "\n\n".join(cell.source for cell in section if cell.cell_type == "code")
            section = [nbformat.v4.new_code_cell(code, metadata={"tags": ["hide-input"]})]
        notebook.cells += section


def _as_page(
    name: str, executed: NotebookNode, pages: Collection[str]
) -> tuple[NotebookNode, dict[str, bytes]]:
    """The notebook as Jupyter Book should see it, and the pictures and downloads taken out of it."""
    notebook = copy.deepcopy(executed)
    _fold_empty_sections(notebook)
    files: dict[str, bytes] = {}
    in_sight = ""
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = _without_dead_references(cell.source, pages)
        for tag in {"solution", "check"}.intersection(cell.metadata.tags):
            _fold(cell, "hide-cell", tag.capitalize())
        for output in cell.get("outputs", ()):
            if "text/html" in output.get("data", ()):
                html, unpacked = unpack(output.data["text/html"], name)
                output.data = {"text/html": without_repeats(html, in_sight)}
                in_sight += html.partition("<details>")[0]
                files |= unpacked
    _fold_set_up(notebook)
    link = f'<p class="notebook"><a download href="downloads/{name}.ipynb">Download this notebook</a></p>'
    first = notebook.cells[0]
    if name == "index":  # its first screen is for the findings
        notebook.cells.append(nbformat.v4.new_markdown_cell(link))
    else:
        title, _, rest = first.source.partition("\n")
        first.source = f"{title}\n\n{link}\n\n{rest}"
    return notebook, files


def _write_contents(source: Path) -> None:
    """`_toc.yml` lists every page that there is, of which a book has only some."""
    contents = yaml.safe_load((ROOT / "_toc.yml").read_bytes())
    for part in contents["parts"]:
        part["chapters"] = [page for page in part["chapters"] if any(source.glob(f"{page['file']}.*"))]
    contents["parts"] = [part for part in contents["parts"] if part["chapters"]]
    (source / "_toc.yml").write_text(yaml.safe_dump(contents), encoding="utf-8")


def _run_jupyter_book(source: Path) -> dict[str, bytes]:
    command = [sys.executable, "-P", "-c", _JUPYTER_BOOK, "build", str(source), "-W", "--keep-going", "-q"]
    pages = [page.relative_to(source) for page in (*source.glob("*.ipynb"), *source.rglob("*.md"))]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    html = source / "_build" / "html"
    missing = [str(page) for page in pages if not (html / page).with_suffix(".html").exists()]
    if done.returncode or missing:
        raise RuntimeError(f"Jupyter Book failed. Missing pages: {missing}\n{done.stdout}\n{done.stderr}")
    files = {
        path.relative_to(html).as_posix(): path.read_bytes() for path in html.rglob("*") if path.is_file()
    }
    for name in filter(lambda name: name.endswith(".html"), files):
        files[name] = _EAGER_IMAGE.sub(b'<img loading="lazy" ', files[name])
    return files


def render_site(notebooks: Mapping[str, NotebookNode]) -> dict[str, bytes]:
    """Every file of the book, by its path. `notebooks` are executed, and named as their pages are."""
    files: dict[str, bytes] = {}
    with tempfile.TemporaryDirectory(prefix="segaudit-") as folder:
        source = Path(folder)
        shutil.copytree(ROOT / "book", source / "book", copy_function=shutil.copyfile)
        source /= "book"
        shutil.copyfile(ROOT / "_config.yml", source / "_config.yml")
        install = source / "install.md"
        install.write_text(installing.with_address(install.read_text(encoding="utf-8")), encoding="utf-8")
        pages = {*notebooks, *(page.stem for page in source.glob("*.md"))}
        for name, executed in notebooks.items():
            notebook, unpacked = _as_page(name, executed, pages)
            nbformat.write(notebook, source / f"{name}.ipynb")
            files |= unpacked
        _write_contents(source)
        return files | _run_jupyter_book(source)
