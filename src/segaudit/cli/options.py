"""Options that several commands share, and how a command reports a mistake."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer
from typer import Option

from segaudit.errors import SegauditError

MISTAKE, FAILED, INTERRUPTED = 1, 3, 130
"""Exit statuses. A command line that cannot be parsed gives 2."""

Device = Annotated[str | None, Option(help="cpu, cuda, cuda:1 or mps. Default: the best there is.")]
Limit = Annotated[int | None, Option(help="At most this many objects of each dataset.", min=1)]
Seed = Annotated[
    int | None, Option(help="Seeds the draw of objects, and random prompts. Default: 42.", min=0)
]

app = typer.Typer(
    help="Measure how far promptable segmentation models can be trusted.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def study_options(
    models: Annotated[
        list[str] | None,
        Option(
            "--model",
            help="A catalogue name, a Hugging Face id or link, a checkpoint, a folder of epochs, an .onnx or "
            "a .py file. Repeatable.",
        ),
    ] = None,
    data: Annotated[
        list[str] | None, Option(help="sample, a catalogue name, a folder or a COCO file. Repeatable.")
    ] = None,
    limit: Limit = None,
    seed: Seed = None,
    device: Device = None,
    preprocessing: Annotated[
        str | None,
        Option(help="How a checkpoint's images were prepared, such as sam or medsam. Default: tried."),
    ] = None,
    base: Annotated[str | None, Option(help="The model that supplies what a checkpoint lacks.")] = None,
    precision: Annotated[str | None, Option(help="The encoder's: float32, bfloat16 or float16.")] = None,
    mask_choice: Annotated[str | None, Option(help="best_score or single.")] = None,
    score_trained: Annotated[
        bool | None, Option("--score-trained", help="Score a hardened model on its training images too.")
    ] = None,
    workers: Annotated[int | None, Option(help="Start this many workers here, one a GPU.", min=1)] = None,
    scheduler: Annotated[str | None, Option(help="Use the workers of this Dask scheduler.")] = None,
) -> None:
    """Settings of `Study.open`."""


def data_options(
    layout: Annotated[str | None, Option(help="The data's layout, if it is not recognised rightly.")] = None,
    split: Annotated[str | None, Option(help="The part of the dataset to read: test, val or all.")] = None,
    images: Annotated[str | None, Option(help="The images' folder, relative to the dataset.")] = None,
    mask_folder: Annotated[str | None, Option(help="The true masks' folder, likewise.")] = None,
    field: Annotated[str | None, Option(help="The FiftyOne field that holds the true masks.")] = None,
    crowds: Annotated[str | None, Option(help="A COCO file's crowds are: skipped or objects.")] = None,
    masks: Annotated[str | None, Option(help="What mask values mean: labels, merged or soft.")] = None,
    background: Annotated[str | None, Option(help="The mask value or colour that is no object.")] = None,
    ignore: Annotated[str | None, Option(help="The mask value or colour of undecided pixels.")] = None,
    border: Annotated[str | None, Option(help="Undecided pixels are: ignored, background or object.")] = None,
    components: Annotated[
        bool | None, Option("--components", help="An object for each connected part.")
    ] = None,
    classes: Annotated[list[str] | None, Option("--class", help="VALUE=NAME: a mask value's class.")] = None,
    groups: Annotated[str | None, Option(help="A pattern that finds the patient in a file's name.")] = None,
    exif: Annotated[str | None, Option(help="Rotated photographs were annotated: upright or stored.")] = None,
    channel: Annotated[str | None, Option(help="The channel to show, by its number or its name.")] = None,
    window: Annotated[
        tuple[float, float] | None, Option(help="The intensities shown as black and white.")
    ] = None,
    spacing: Annotated[
        tuple[float, float] | None, Option(help="Millimetres between rows, and columns.")
    ] = None,
    slice_spacing: Annotated[float | None, Option(help="Millimetres between a volume's slices.")] = None,
    axis: Annotated[int | None, Option(help="The axis along which volumes are sliced.")] = None,
    stacks: Annotated[bool | None, Option(help="Whether TIFF files are stacks of slices.")] = None,
    align: Annotated[
        str | None, Option(help="Match a mask volume to its image by: voxels or directions.")
    ] = None,
) -> None:
    """Fields of `DataOptions`, which is too slow to import for --help."""


def command(*shared: Callable[..., None]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Register a command. Those of the `shared` options that the user gives arrive in its `**options`."""

    def register(function: Callable[..., None]) -> Callable[..., None]:
        own = [one for one in inspect.signature(function).parameters.values() if one.kind != one.VAR_KEYWORD]
        added = {name: one for group in shared for name, one in inspect.signature(group).parameters.items()}

        @wraps(function)
        def guarded(**given: Any) -> None:
            given = {
                name: value
                for name, value in given.items()
                if name not in added or value not in (None, [], ())
            }
            try:
                if "classes" in given:
                    if not all("=" in pair for pair in given["classes"]):
                        raise SegauditError(
                            "--class takes VALUE=NAME, as in --class 1=liver --class 2=tumour."
                        )
                    given["classes"] = dict(pair.split("=", 1) for pair in given["classes"])
                function(**given)
            except SegauditError as error:
                typer.echo(f"Error: {' '.join(str(error).splitlines())}", err=True)
                raise typer.Exit(MISTAKE) from None
            except OSError as error:
                if error.filename is None:
                    raise
                typer.echo(f"Error: Cannot use {error.filename}: {error.strerror}.", err=True)
                raise typer.Exit(MISTAKE) from None
            except SystemExit as error:  # a model's own code, whose status must not pass for the study's
                typer.echo(f"Error: A model's code called sys.exit({error.code!r}).", err=True)
                raise typer.Exit(MISTAKE) from None
            except KeyboardInterrupt:
                typer.echo("Interrupted. What is stored is safe; the same command resumes.", err=True)
                raise typer.Exit(INTERRUPTED) from None

        parameters = [*own, *added.values()]
        guarded.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        guarded.__annotations__ = {one.name: one.annotation for one in parameters}
        return app.command()(guarded)

    return register
