"""`segaudit harden`: train, audit on what was held out, and say whether to use the result."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option, echo

from segaudit.cli.measuring import list_losses
from segaudit.cli.options import FAILED

if TYPE_CHECKING:
    from segaudit.study import Study


def harden(
    out: Annotated[Path, Option(help="The folder for model.safetensors and the book.")],
    hold_out: Annotated[
        int | None, Option(help="Images or patients to judge by. Default: about a quarter.", min=1)
    ] = None,
    steps: Annotated[int | None, Option(help="Training steps. Default: by the data's size.", min=1)] = None,
    boxes: Annotated[Path | None, Option(help="People's boxes, as CSV, to fit realism to.")] = None,
    private: Annotated[
        bool | None, Option("--private", help="No photographs or file names in the book.")
    ] = None,
    no_book: Annotated[bool, Option("--no-book", help="Give the checkpoint and the verdict only.")] = False,
    **options: Any,
) -> None:
    """Teach a model to forgive careless boxes, and audit it beside its base on held-out data."""
    from segaudit import report
    from segaudit.models.saving import FILE
    from segaudit.repairing import harden_and_plan
    from segaudit.report.hardening import findings

    if not no_book:
        report.check_destination(out)
    study = harden_and_plan(out, hold_out, steps, boxes=boxes, private=private, **options)

    def publish(finished: "Study") -> None:
        list_losses(finished)
        echo(finished.out / FILE)
        try:
            if not no_book:
                echo(report.build(finished).with_name("hardening.html"))
        finally:  # last, so that the verdict ends the output, and shown even if the book fails
            echo("\n".join(findings(finished)))

    if not study.run(publish).passed:
        raise Exit(FAILED)
