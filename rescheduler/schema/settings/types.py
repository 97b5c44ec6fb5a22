"""The base class and field types of settings. Each field is a flag, an environment variable and a config file key.

All three sources deliver text, so each type here parses text. It also takes the parsed value, for Python callers.
"""

import inspect
from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, PlainSerializer

from rescheduler.schema.durations import format_duration, parse_duration


class Settings(BaseModel):
    """In `--help`, a flag's heading is the docstring of the class that declares it, unless `headings` names another."""

    headings: ClassVar[dict[str, tuple[str, ...]]] = {}

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def heading_of(cls, name: str) -> str:
        declarer = next(each for each in cls.__mro__ if name in inspect.get_annotations(each))
        headings = vars(declarer).get("headings", {})
        return next((title for title, names in headings.items() if name in names), declarer.__doc__ or "")


@dataclass(frozen=True, init=False)
class Flag:
    """How a field appears on the command line, where its name alone does not say."""

    other_spellings: tuple[str, ...]
    hidden: bool
    metavar: str | None
    variable: str | None
    """A further environment variable, read when the RESCHEDULER_* one is not set."""

    def __init__(
        self, *other_spellings: str, hidden: bool = False, metavar: str | None = None, variable: str | None = None
    ) -> None:
        vars(self).update(other_spellings=other_spellings, hidden=hidden, metavar=metavar, variable=variable)


class Address(NamedTuple):
    host: str
    """Empty for every interface."""
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def _address(value: object) -> object:
    if not isinstance(value, str):
        return value
    host, colon, port = value.rpartition(":")
    bracketed = host.startswith("[") and host.endswith("]")
    if not (colon and port.isascii() and port.isdigit() and int(port) <= 65535) or (":" in host and not bracketed):
        raise ValueError(f"{value!r} is not an address; write HOST:PORT, or :PORT for every interface")
    return Address(host[1:-1] if bracketed else host, int(port))


def _seconds(value: object) -> object:
    return parse_duration(value) if isinstance(value, str) else value


def _not_negative(seconds: float) -> float:
    if seconds < 0:
        raise ValueError("a negative duration has no meaning here; give 0s or more")
    return seconds


def _positive(seconds: float) -> float:
    if seconds <= 0:
        raise ValueError("give a duration longer than 0s")
    return seconds


def _split_at_commas(value: object) -> object:
    parts = [value] if isinstance(value, str) else value
    if not isinstance(parts, list):
        return value
    return [name.strip() for part in parts for name in part.split(",") if name.strip()]


DURATION_FLAG = Flag(metavar="DURATION")

SignedDuration = Annotated[
    float, BeforeValidator(_seconds), PlainSerializer(format_duration, when_used="json"), DURATION_FLAG
]
Duration = Annotated[SignedDuration, AfterValidator(_not_negative)]
PositiveDuration = Annotated[SignedDuration, AfterValidator(_positive)]
Repeated = tuple[str, ...]
Names = Annotated[Repeated, BeforeValidator(_split_at_commas), Flag(metavar="NAME,...")]
ListenAddress = Annotated[Address, BeforeValidator(_address), Flag(metavar="HOST:PORT")]
