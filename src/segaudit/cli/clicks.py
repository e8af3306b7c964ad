"""The commands for corrective clicks."""

from typing import Annotated, Any

from typer import Option

from segaudit.cli.measuring import CsvOrPicture, Ids, measure

_NoFeedback = Annotated[bool, Option("--no-feedback", help="Do not give the model its earlier logits.")]


def interact(
    out: CsvOrPicture,
    start: Annotated[
        list[str] | None,
        Option(help="click, box (the tight one) or user (a simulated one's). Repeatable. Default: click."),
    ] = None,
    no_feedback: _NoFeedback = False,
    ids: Ids = None,
    **options: Any,
) -> None:
    """IoU after each of 20 corrective clicks, and NoC. A picture is of one object, unless --limit or --id."""
    pictured = 0 if out.suffix.lower() == ".csv" else "all"
    measure(
        "clicks", out, options, ids=ids, starts=start or "click", feedback=not no_feedback, pictured=pictured
    )


def click_map(
    out: CsvOrPicture,
    method: Annotated[str, Option(help="adaptive or exhaustive.")] = "adaptive",
    cells: Annotated[
        str | None, Option(help="About the most clicks on the map, or all for every pixel. Default: 2500.")
    ] = None,
    ids: Ids = None,
    **options: Any,
) -> None:
    """The IoU of one click, wherever on an object it lands. One object, unless --limit or --id."""
    measure("click_map", out, options, ids=ids, method=method, cells=cells)


def attack_clicks(
    out: CsvOrPicture,
    clicks: Annotated[
        int | None, Option(help="How many rounds. A picture shows the last. Default: 5.")
    ] = None,
    depth: Annotated[
        float | None, Option(help="A valid click's least depth, as a share of the deepest. Default: 0.5.")
    ] = None,
    evaluations: Annotated[int | None, Option(help="Clicks tried in each round. Default: 128.")] = None,
    no_feedback: _NoFeedback = False,
    ids: Ids = None,
    **options: Any,
) -> None:
    """The worst and the best valid clicks. A picture is of one object, unless --limit or --id."""
    search = {"clicks": clicks, "depth": depth, "evaluations": evaluations}
    measure("click_attack", out, options, ids=ids, feedback=not no_feedback, **search)
