"""What the commands share that measure one table and write it as a file."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option, echo

from segaudit.cli.options import FAILED
from segaudit.errors import SegauditError, require_known

if TYPE_CHECKING:
    from segaudit.study import Study

_PICTURES = (".png", ".jpg", ".pdf", ".svg")
_MAPS = ("heatmap", "click_map")
Ids = Annotated[list[str] | None, Option("--id", help="Only this object. Repeatable.")]
CsvOrPicture = Annotated[Path, Option(help="A .csv file, or a picture: .png, .jpg, .pdf or .svg.")]


def list_losses(study: "Study") -> None:
    failures = study.failures().drop_duplicates(["model", "dataset", "id"])
    for model, objects in failures.groupby("model", sort=False).size().items():
        echo(
            f"Objects on which {model} failed, counted against it until a run succeeds: {objects}.", err=True
        )
    if skipped := len(study.skipped()):
        echo(f"Files or objects skipped in loading: {skipped}. `segaudit check` says why.", err=True)


def measure(table: str, out: Path, options: dict[str, Any], **section: Any) -> None:
    """One table as a file. Until that is written, the rows are kept beside it, to resume from."""
    import shutil

    from segaudit.cli.files import flat, write_pictures
    from segaudit.export import write_csv
    from segaudit.study import Study

    require_known("kind of file for --out:", out.suffix.lower(), (".csv", *_PICTURES * (table != "primary")))
    if missing := [flag for flag, name in (("--model", "models"), ("--data", "data")) if name not in options]:
        raise SegauditError(f"Give {' and '.join(missing)}.")
    if out.is_dir():
        raise SegauditError(f"{out} is a folder, and --out names a file.")
    if out.exists() and any(out.resolve().is_relative_to(Path(data).resolve()) for data in options["data"]):
        raise SegauditError(f"{out} is a file of the dataset, and is not replaced. Choose another --out.")
    drawn = out.suffix.lower() != ".csv"
    size = section.pop("ids") or options.get("limit") or (1 if drawn or table in _MAPS else "all")
    partial = out.with_name(f"{out.name}.partial")
    if partial.exists() and not (partial / "results").is_dir():
        raise SegauditError(f"{partial} is in the way. Move it, or choose another --out.")
    settings: dict[str, Any] = {"encodings_gb": 0}  # each image is visited once
    if section:
        settings[table] = section
    study = Study.prepare(None, out=partial, tables=[table], objects={table: size}, **settings, **options)
    finished = study.compute()
    list_losses(finished)
    rows = finished.table(table)
    if drawn:
        rows = rows[~rows.failed]
    if rows.empty:
        raise SegauditError("Nothing could be measured.")
    written = write_pictures(study, table, rows, out) if drawn else [write_csv(flat(table, rows), out)]
    echo("\n".join(map(str, written)))
    if not finished.failures().empty:
        raise Exit(FAILED)
    shutil.rmtree(partial)
