"""What the formats that the controller writes have in common: camelCase JSON and RFC 3339 times, as in Kubernetes."""

from datetime import UTC, datetime
from typing import Annotated, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer, ValidationError
from pydantic.alias_generators import to_camel


class Stored(BaseModel):
    """The base of every stored format. Unknown fields are ignored, so a field can be added without a new version."""

    model_config = ConfigDict(
        frozen=True,
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        from_attributes=True,
        allow_inf_nan=False,
        defer_build=True,
    )


class Unreadable(ValueError):
    """Stored text is corrupt, or was written by a newer release."""


M = TypeVar("M", bound=Stored)


def read_stored(model: type[M], text: str) -> M:
    """Return the JSON text as a `model`, or raise `Unreadable` with the first fault."""
    try:
        return model.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise Unreadable(f"{place}: {first['msg']}" if place else first["msg"]) from error


def _seconds(value: object) -> object:
    if isinstance(value, str):
        moment = datetime.fromisoformat(value)
        if moment.tzinfo is None:
            raise ValueError("a time needs its zone")
        value = moment.timestamp()
    if isinstance(value, int | float) and not 0 <= value < _YEAR_9999:
        raise ValueError("the time is out of range")
    return value


def format_time(seconds: float) -> str:
    """Return the time in RFC 3339, in UTC and to the second."""
    return datetime.fromtimestamp(int(seconds), UTC).isoformat().replace("+00:00", "Z")


_YEAR_9999 = 253_370_764_800
Time = Annotated[float, BeforeValidator(_seconds), PlainSerializer(format_time)]
"""Seconds since the epoch in memory, and whole seconds when stored."""
