"""The types from which a study file's sections are made."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from segaudit.errors import SegauditError, require_known
from segaudit.models import MASK_CHOICES
from segaudit.prompts import STRATEGIES

MOST_TRIES = 100_000
"""The most boxes, clicks or users that a setting may ask for on one object."""


def one_of(what: str, *known: str) -> AfterValidator:
    def check(value: str) -> str:
        require_known(what, value, known)
        return value

    return AfterValidator(check)


def _plain_digits(value: Any) -> Any:
    """Refuse 1.000, which is a thousand to some people and one to others."""
    if isinstance(value, bool) or (isinstance(value, str) and not value.strip().isdecimal()):
        raise SegauditError(f"{value!r} is not a whole number in plain digits.")
    return value


def _as_list(value: Any) -> Any:
    return list(value) if isinstance(value, list | tuple) else [value]


Listed = BeforeValidator(_as_list)
"""Takes a lone value for a list of one."""
Distinct = AfterValidator(lambda values: list(dict.fromkeys(values)))
Whole = Annotated[int, BeforeValidator(_plain_digits)]
Count = Annotated[Whole, Field(ge=1)]
Tries = Annotated[Count, Field(le=MOST_TRIES)]
MaskChoice = Annotated[str, one_of("mask choice", *MASK_CHOICES)]
Prompt = Annotated[str, one_of("prompt", *STRATEGIES)]
Size = Whole | Literal["all"] | list[str]
"""How many objects of the seeded draw, or a list of ids."""


class Section(BaseModel):
    """Settings under one key of a study file. A key that is not among its fields is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            for key in given:
                require_known("key", key, cls.model_fields)
        elif "source" in cls.model_fields and not isinstance(given, BaseModel):
            return {"source": given}
        return given
