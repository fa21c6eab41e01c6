"""What all sections of a settings file have in common."""

from typing import Annotated, Literal, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, field_validator


def names(text: str) -> list[str]:
    """The items of a comma-separated list."""
    return [name.strip() for name in text.split(",") if name.strip()]


def _items(value: object) -> object:
    return names(value) if isinstance(value, str) else [value] if isinstance(value, int | float) else value


def _span(value: object) -> object:
    items = _items(value)
    items = items if isinstance(items, list | tuple) else [items]
    return [*items, *items] if len(items) == 1 else items


Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Side = Annotated[int, Field(ge=1, le=4096)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]
Listed = BeforeValidator(_items)
"""Lets `1,2,3` stand for a list, as typed after `--set`."""
Spanning = BeforeValidator(_span)
"""Lets one value stand for a range from it to itself."""


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @field_validator("*", mode="before")
    @classmethod
    def _choices_in_any_case(cls, value: object, info: ValidationInfo) -> object:
        kind = cls.model_fields[str(info.field_name)].annotation
        chosen = isinstance(value, str) and Literal in map(get_origin, (kind, *get_args(kind)))
        return str(value).strip().lower() if chosen else value
