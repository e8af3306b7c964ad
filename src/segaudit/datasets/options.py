"""The settings that say how to read a dataset, shared by Python, the study file and the command line."""

import os
import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    TypeAdapter,
    ValidationError,
    field_validator,
)

from segaudit.errors import SegauditError, require_known

_COLOUR = re.compile(r"\s*(?:0x|#)([0-9a-f]{6})\s*", re.I)


def _number_or_colour(value: Any) -> Any:
    """A colour is kept as `#rrggbb`, since as a number blue would be the grey value 255."""
    if isinstance(value, str) and (colour := _COLOUR.fullmatch(value)):
        return f"#{colour[1].lower()}"
    try:
        return TypeAdapter(int).validate_python(value)
    except ValidationError:
        raise ValueError(f"{value!r} is neither a whole number nor a colour such as 0xff0000") from None


def _colour_as_number(value: Any) -> Any:
    return int(colour[1], 16) if isinstance(value, str) and (colour := _COLOUR.fullmatch(value)) else value


MaskValue = Annotated[int | str, BeforeValidator(_number_or_colour)]


class DataOptions(BaseModel):
    """A setting left as None takes the layout's own value."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    name: str | None = None
    """What the report calls the dataset."""
    layout: str | None = None
    split: str | None = None
    images: str | None = None
    mask_folder: str | None = None
    """Both folders are relative to the dataset's, or to its COCO file."""
    field: str | None = None
    """The field of a FiftyOne dataset that holds the true masks."""
    crowds: Literal["skipped", "objects"] | None = None
    masks: Literal["labels", "merged", "soft"] | None = None
    """An object for each value, one for all values, or one cut at the midpoint."""
    background: MaskValue | None = None
    ignore: MaskValue | None = None
    border: Literal["ignored", "background", "object"] = "ignored"
    """What undecided pixels count as."""
    components: bool = False
    classes: dict[Annotated[int, BeforeValidator(_colour_as_number)], str] | None = None
    groups: str | None = None
    """A regular expression that finds the group in a name."""
    exif: Literal["upright", "stored"] | None = None
    """The frame in which photographs with an EXIF rotation were annotated."""
    channel: str | None = None
    window: tuple[float, float] | None = None
    """The intensities shown as black and white."""
    spacing: tuple[PositiveFloat, PositiveFloat] | None = None
    """Millimetres from row to row, and from column to column."""
    slice_spacing: PositiveFloat | None = None
    axis: int = Field(default=2, ge=0, le=2)
    stacks: bool | None = None
    """Whether TIFF files are stacks of slices."""
    align: Literal["voxels", "directions"] | None = None
    """How a mask volume meets its image, where their headers disagree."""

    def with_defaults(self, **defaults: Any) -> Self:
        return self.model_copy(update={k: v for k, v in defaults.items() if getattr(self, k) is None})

    @field_validator("masks", mode="before")
    @classmethod
    def _is_no_folder(cls, masks: Any) -> Any:
        if masks not in (None, "labels", "merged", "soft"):
            raise ValueError("give 'labels', 'merged' or 'soft'. The masks' folder is set by `mask_folder`")
        return masks

    @field_validator("images", "mask_folder", mode="before")
    @classmethod
    def _path_as_text(cls, path: Any) -> Any:
        return os.fspath(path) if isinstance(path, os.PathLike) else path

    @field_validator("groups")
    @classmethod
    def _is_a_pattern(cls, groups: str | None) -> str | None:
        try:
            re.compile(groups or "")
        except re.error as error:
            raise ValueError(f"{groups!r} is not a regular expression ({error})") from None
        return groups

    @field_validator("window")
    @classmethod
    def _rises(cls, window: tuple[float, float] | None) -> tuple[float, float] | None:
        if window and window[0] >= window[1]:
            raise ValueError("give the lowest intensity and then the highest, not a width and a level")
        return window


def parse_options(given: dict[str, Any]) -> DataOptions:
    for key in given:
        require_known("data setting", key, DataOptions.model_fields)
    try:
        return DataOptions(**given)
    except ValidationError as error:
        first = error.errors()[0]
        reason = first["msg"].removeprefix("Value error, ")
        raise SegauditError(f"Data setting {first['loc'][0]!r}: {reason}.") from None
