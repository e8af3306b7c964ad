"""The `segaudit` command. Each command imports what it needs, so that --help is instant."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option, echo

from segaudit.cli import clicks, harden
from segaudit.cli.measuring import CsvOrPicture, Ids, list_losses, measure
from segaudit.cli.options import FAILED, Device, Limit, Seed, app, command, data_options, study_options
from segaudit.errors import SegauditError

if TYPE_CHECKING:
    from segaudit.report.contents import Contents
    from segaudit.study import Study

_Finished = Annotated[Path | None, Argument(help="A finished study's folder. Default: the published report.")]


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        echo(f"segaudit {version('segaudit')}")
        raise Exit


@app.callback()
def _start(
    _: Annotated[
        bool, Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    logging.basicConfig(format="%(message)s")


def _published_report() -> "Contents":
    from segaudit.bundle import ROOT
    from segaudit.report.contents import Contents

    return Contents.read(ROOT / "notebooks" / "report" / "contents.yml")


def _dry_run(study: "Study") -> None:
    from tqdm import tqdm

    counts, seconds = study.remaining()
    echo(counts.to_string(index=False))
    if counts.left.any():
        echo(f"{counts.left.sum()} measurements left: about {tqdm.format_interval(seconds)} in one process.")
    else:
        echo("All is stored: nothing is left to measure.")


@command(study_options, data_options)
def run(
    study: Annotated[str | None, Argument(help="A study file, or sample, stt-b or breps.")] = None,
    out: Annotated[Path | None, Option(help="The study's folder. Default: out/<study>.")] = None,
    table: Annotated[list[str] | None, Option(help="Measure only this table. Repeatable.")] = None,
    prompt: Annotated[str | None, Option(help="The primary results' prompt. Default: deepest.")] = None,
    boxes: Annotated[Path | None, Option(help="People's boxes as CSV, or a detector's as COCO JSON.")] = None,
    private: Annotated[
        bool | None, Option("--private", help="No photographs or file names in the book.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Say what is stored and left, and how long it needs.")
    ] = False,
    no_book: Annotated[bool, Option("--no-book", help="Measure and write summary.json only.")] = False,
    **options: Any,
) -> None:
    """Measure what is missing, and build the book. With no arguments: the embedded sample."""
    from segaudit import report
    from segaudit.study import Study

    given = {"tables": table, "prompt": prompt, "boxes": boxes, "private": private, **options}
    opened = Study.prepare(study, out=out, **given)
    if dry_run:
        return _dry_run(opened)
    if not no_book:
        report.check_destination(opened.out)
    written = [opened.out / "summary.json"]

    def publish(finished: Study) -> None:
        list_losses(finished)
        try:
            if not no_book:
                written.append(report.build(finished))
        finally:  # last, so that the findings end the output, and shown even if the book fails
            echo("\n".join(report.findings(finished)))

    finished = opened.run(publish)
    for gate in finished.gates().itertuples():
        verdict = gate.verdict if gate.passed else gate.verdict.upper()
        echo(
            f"Gate {verdict}: {gate.model} on {gate.dataset}, {gate.gate}: {gate.value:.4f} ({gate.detail})."
        )
    echo(written[-1])
    if not finished.passed:
        raise Exit(FAILED)


@command()
def book(
    folder: _Finished = None,
    out: Annotated[
        Path | None, Option(help="Build it here. Default: the study's folder, or out/report.")
    ] = None,
    no_lessons: Annotated[
        bool, Option("--no-lessons", help="Leave out the report's lessons, which run a model.")
    ] = False,
) -> None:
    """Build a book from stored results, with no data. With no arguments: the published report."""
    from segaudit import report
    from segaudit.study import Study

    if folder is None:
        return echo(_published_report().build(out or Path("out/report"), lessons=not no_lessons))
    study = Study.open(out=folder)
    report.check_destination(out or folder)
    echo(report.build(study.copy_to(out) if out else study))


@command(study_options, data_options)
def evaluate(
    out: Annotated[Path, Option(help="The .csv file to write.")],
    prompt: Annotated[str | None, Option(help="deepest, centroid, random, near_boundary or box.")] = None,
    ids: Ids = None,
    **options: Any,
) -> None:
    """Every metric for each object, from one prompt."""
    measure("primary", out, options | {"prompt": prompt}, ids=ids)


@command(study_options, data_options)
def heatmap(
    out: CsvOrPicture,
    method: Annotated[str, Option(help="adaptive or exhaustive.")] = "adaptive",
    cells: Annotated[
        str | None, Option(help="Boxes a side, around the tight box, or all. Default: 49.")
    ] = None,
    step: Annotated[int, Option(help="Pixels between neighbouring boxes.", min=1)] = 1,
    ids: Ids = None,
    **options: Any,
) -> None:
    """The IoU of boxes of every size around an object. One object, unless --limit or --id."""
    measure("heatmap", out, options, ids=ids, method=method, window=cells, step=step)


@command(study_options, data_options)
def attack(
    out: CsvOrPicture,
    method: Annotated[str, Option(help="bounded or paper.")] = "bounded",
    budget: Annotated[
        list[float] | None,
        Option(help="Boxes are as good as this share of people's. Repeatable. Default: 0.5."),
    ] = None,
    enclosing: Annotated[bool, Option("--enclosing", help="Boxes must contain the tight box.")] = False,
    evaluations: Annotated[int | None, Option(help="Boxes tried for each budget.")] = None,
    ids: Ids = None,
    **options: Any,
) -> None:
    """The worst and the best box for each object. A picture is of one object, unless --limit or --id."""
    if method == "paper" and (budget or enclosing or evaluations):
        raise SegauditError("--budget, --enclosing and --evaluations belong to --method bounded.")
    budgets = {"budgets": [], "enclosing": [], "enclosing" if enclosing else "budgets": budget or [0.5]}
    measure("attack", out, options, ids=ids, methods=method, evaluations=evaluations, **budgets)


for _function in (clicks.interact, clicks.click_map, clicks.attack_clicks, harden.harden):
    command(study_options, data_options)(_function)


@command(data_options)
def check(
    data: Annotated[str, Argument(help="sample, a catalogue name, a folder or a COCO file.")],
    out: Annotated[Path, Option(help="The contact sheet, or a folder for it.")] = Path(
        "out/contact-sheet.png"
    ),
    limit: Limit = None,
    seed: Seed = 42,
    **options: Any,
) -> None:
    """What the loader sees: counts, skipped files and why, and a contact sheet."""
    from segaudit.datasets import check, load_dataset

    echo(check.check(load_dataset(data, limit=limit, seed=seed or 0, **options), out))


@command()
def models() -> None:
    """The catalogue: prompts, licence, source of weights, and how far each model was verified."""
    from segaudit.models.catalogue import catalogue_table

    rows = catalogue_table()
    widths = {name: max(len(name), *(len(row[name]) for row in rows)) for name in rows[0]}
    for row in ({name: name for name in widths}, *rows):
        echo("  ".join(row[name].ljust(width) for name, width in widths.items()).rstrip())


@command(data_options)
def collect(
    data: Annotated[str, Option(help="sample, a catalogue name, a folder or a COCO file.")] = "sample",
    out: Annotated[Path, Option(help="A folder, or one .html file that holds the pictures.")] = Path(
        "out/collect"
    ),
    per_person: Annotated[int | None, Option(help="Stop each person after this many boxes.", min=1)] = None,
    limit: Limit = None,
    seed: Seed = 42,
    **options: Any,
) -> None:
    """Write a page on which people draw boxes, and save them as CSV."""
    from segaudit.datasets import load_dataset
    from segaudit.pages.collect import write_page

    echo(write_page(load_dataset(data, limit=limit, seed=seed or 0, **options), out, per_person=per_person))


@command()
def verify(
    folder: _Finished = None,
    rows: Annotated[int, Option("--rows", "--limit", help="How many measurements to repeat.", min=1)] = 10,
    table: Annotated[list[str] | None, Option(help="Only from this table. Repeatable.")] = None,
    model: Annotated[list[str] | None, Option(help="Only of this model. Repeatable.")] = None,
    data: Annotated[list[str] | None, Option(help="Only on this dataset. Repeatable.")] = None,
    tolerance: Annotated[float, Option(help="The largest difference that passes.", min=0)] = 0.005,
    seed: Annotated[int | None, Option(help="Seeds the choice. Default: a new one each time.", min=0)] = None,
    device: Device = None,
) -> None:
    """Recompute a random part of stored results, and report the differences."""
    import secrets

    from segaudit.study.verify import verify

    seed = secrets.randbelow(10**6) if seed is None else seed
    folders = [folder] if folder else _published_report().studies
    found = verify(
        folders, rows, seed=seed, tables=table or (), models=model or (), datasets=data or (), device=device
    )
    echo(found.to_string(index=False, float_format="{:.5f}".format))
    agree = found.difference <= tolerance
    echo(f"{agree.sum()} of {len(found)} measurements agree within {tolerance:g} (--seed {seed}).")
    if not agree.all():
        raise Exit(FAILED)


@command()
def encodings(
    folder: Annotated[Path, Argument(help="A study's folder, or a store that several share.")],
    delete: Annotated[bool, Option("--delete", help="Delete them. No result is lost.")] = False,
) -> None:
    """Show or delete the image encodings that a study keeps. They can reveal its pictures."""
    from segaudit.models.encodings import Encodings
    from segaudit.study.folder import store_of

    kept = Encodings(store_of(folder.resolve()).encodings)
    if delete:
        echo(f"Deleted {kept.delete() / 1e6:,.0f} MB of encodings.")
    else:
        echo(f"{kept.size() / 1e6:,.0f} MB of encodings are in {kept.folder}.")


@command()
def lessons(
    out: Annotated[Path, Option(help="The folder to write them to.")] = Path("lessons"),
    solutions: Annotated[bool, Option("--solutions", help="Keep the solutions, folded.")] = False,
) -> None:
    """Write the lessons as notebooks without their solutions, to hand to a class."""
    from segaudit.report.lessons import write_lessons

    write_lessons(out, solutions=solutions)
    echo(out.resolve())


def main() -> None:
    app(prog_name="segaudit")
