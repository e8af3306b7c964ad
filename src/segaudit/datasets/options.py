"""The settings that say how to read a dataset, shared by Python, the study file and the command line."""

import re
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, ValidationError, field_validator

from segaudit.errors import SegauditError, require_known


class DataOptions(BaseModel):
    """A setting left as None takes the layout's own value."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    name: str | None = Field(default=None, description="What the report calls the dataset.")
    layout: str | None = Field(default=None, description="The layout, where the recognised one is not right.")
    split: str | None = Field(default=None, description="The part of the dataset to read, such as val.")
    images: str | None = Field(
        default=None, description="The folder of a COCO file's images, from that file."
    )
    masks: Literal["labels", "merged", "soft"] | None = Field(
        default=None, description="An object for each value, one for all values, or one cut at the midpoint."
    )
    background: int | None = Field(default=None, description="The mask value that is no object.")
    ignore: int | None = Field(default=None, description="The mask value of undecided pixels.")
    border: Literal["ignored", "background", "object"] = Field(
        default="ignored", description="What undecided pixels count as."
    )
    components: bool = Field(default=False, description="Make each connected part of a mask an object.")
    classes: dict[int, str] | None = Field(default=None, description="The class of each mask value.")
    groups: str | None = Field(
        default=None, description="A regular expression that finds the group in a name."
    )
    window: tuple[float, float] | None = Field(
        default=None, description="The intensities shown as black and white."
    )
    spacing: tuple[PositiveFloat, PositiveFloat] | None = Field(
        default=None, description="Millimetres from row to row, and from column to column."
    )
    axis: int = Field(default=2, ge=0, le=2, description="The axis along which volumes are sliced.")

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
