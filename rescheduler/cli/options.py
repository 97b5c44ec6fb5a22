"""Turns each Settings field into a flag, a variable and a config key, and their values back into Settings.

Flags are collected as plain text and parsed by the field's own validators, so all three sources accept the same
spellings and give the same errors.
"""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

import typer
from pydantic import ValidationError
from pydantic.fields import FieldInfo

from rescheduler.cli.console import warn
from rescheduler.cli.help_page import GENERAL
from rescheduler.errors import BadInput
from rescheduler.schema.durations import format_duration
from rescheduler.schema.settings.types import DURATION_FLAG, Address, Flag, Settings

Command = Callable[..., int | None]

_VARIABLE_PREFIX = "RESCHEDULER_"
_CONFIG_VARIABLE = _VARIABLE_PREFIX + "CONFIG"
_GO_BOOLEANS = {"1": True, "t": True, "true": True, "0": False, "f": False, "false": False}


class _Given(NamedTuple):
    """A setting's unparsed value, and where it came from, for error messages."""

    value: object
    source: str


@dataclass(frozen=True)
class Setting:
    """One field of a Settings class, with its flag, its variable and its config key."""

    name: str
    field: FieldInfo
    heading: str

    @property
    def key(self) -> str:
        return self.name.replace("_", "-")

    @property
    def flag(self) -> str:
        return f"--{self.key}"

    @property
    def variable(self) -> str:
        return _VARIABLE_PREFIX + self.name.upper()

    @property
    def hidden(self) -> bool:
        return any(mark.hidden for mark in self._marks)

    @property
    def is_switch(self) -> bool:
        return self.field.annotation is bool

    @property
    def default_text(self) -> str:
        """The default as a user would type it; empty if there is none."""
        default = self.field.get_default(call_default_factory=True)
        if self.field.is_required() or default is None:
            return ""
        if any(mark is DURATION_FLAG for mark in self._marks):
            return format_duration(default)
        if isinstance(default, bool):
            return str(default).lower()
        return ",".join(default) if isinstance(default, tuple) and not isinstance(default, Address) else str(default)

    def parameter(self) -> inspect.Parameter:
        """Return the parameter from which typer builds this setting's flag."""
        spellings = [spelling for mark in self._marks for spelling in mark.other_spellings]
        kind: Any
        if self.is_switch:
            kind, spellings = bool | None, [f"{self.flag}/--no-{self.key}", *spellings]
        else:
            kind, spellings = list[str] | None, [self.flag, *spellings]
        description = self.field.description or ""
        choices = self._choices
        option = typer.Option(
            *spellings,
            help=f"{description} [default: {self.default_text}]" if self.default_text else description,
            metavar=None if self.is_switch else self._metavar,
            hidden=self.hidden,
            show_default=False,
            rich_help_panel=self.heading,
            autocompletion=(lambda: choices) if choices else None,
        )
        return _keyword(self.name, Annotated[kind, option])

    def given(
        self, typed: list[str] | bool | None, config: Mapping[str, list[str]], path: Path | None
    ) -> _Given | None:
        """The value from the first source that has one: the flag, the environment, the config file."""
        takes_many = get_origin(self.field.annotation) is tuple
        if isinstance(typed, bool):
            return _Given(typed, self.flag)
        if typed:
            return _Given(list(typed) if takes_many else typed[-1], self.flag)
        for variable in (self.variable, *(mark.variable for mark in self._marks if mark.variable)):
            if value := os.environ.get(variable):
                return _Given([value] if takes_many else value, variable)
        if not (values := config.get(self.key)):
            return None
        if len(values) > 1 and not takes_many:
            raise BadInput(f"{self.key} in {path}: give one value, not a list")
        return _Given(values if takes_many else values[0], f"{self.key} in {path}")

    @property
    def _marks(self) -> list[Flag]:
        # An optional field keeps its annotations inside the union.
        inner = [mark for part in get_args(self.field.annotation) for mark in getattr(part, "__metadata__", ())]
        return [mark for mark in (*inner, *self.field.metadata) if isinstance(mark, Flag)]

    @property
    def _kinds(self) -> tuple[Any, ...]:
        return (self.field.annotation, *get_args(self.field.annotation))

    @property
    def _choices(self) -> list[str]:
        for kind in self._kinds:
            if get_origin(kind) is Literal:
                return [str(choice) for choice in get_args(kind)]
            if inspect.isclass(kind) and issubclass(kind, Enum):
                return [str(member.value) for member in kind]
        return []

    @property
    def _metavar(self) -> str:
        named = [mark.metavar for mark in self._marks if mark.metavar]
        typed = [text for kind, text in ((int, "N"), (float, "NUMBER"), (Path, "FILE")) if kind in self._kinds]
        return named[-1] if named else "|".join(self._choices or typed[:1]) or "TEXT"


def settings_of(command: Command) -> list[Setting]:
    return [setting for group in _groups(command).values() for setting in _fields(group)]


def with_settings(command: Command, every_setting: Callable[[], Iterable[Setting]]) -> Command:
    """The same command, with each Settings parameter replaced by that class's flags.

    `every_setting` lists those of all commands. It is costly, so it is called only for a name that this one lacks.
    """
    groups = _groups(command)
    if not groups:
        return command
    settings = settings_of(command)

    def expanded(config: Path | None, **arguments: Any) -> int | None:
        stored = _read_config(config, settings, every_setting) if config else {}
        _warn_of_misspelt_variables(settings, every_setting)
        given = {each.name: each.given(arguments.pop(each.name), stored, config) for each in settings}
        return command(**{name: _validate(group, given) for name, group in groups.items()}, **arguments)

    config_option = typer.Option(
        "--config",
        envvar=_CONFIG_VARIABLE,
        show_envvar=False,
        metavar="FILE",
        help=f"A YAML file with flags as keys. Each is also a {_VARIABLE_PREFIX}* variable. "
        "A flag beats a variable, which beats the file.",
        rich_help_panel=GENERAL,
    )
    parameters = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for parameter in inspect.signature(command, eval_str=True).parameters.values()
        if parameter.name not in groups
    ]
    parameters += [_keyword("config", Annotated[Path | None, config_option]), *(s.parameter() for s in settings)]
    expanded.__doc__ = command.__doc__
    expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    vars(expanded)["__signature__"] = inspect.Signature(parameters)
    return expanded


def rewrite_go_booleans(arguments: list[str], switches: Mapping[str, str | None]) -> list[str]:
    """Respell `--flag=true` and `--flag=false`. `switches` gives each switch's opposite, if it has one."""
    end = arguments.index("--") if "--" in arguments else len(arguments)
    rewritten = []
    for argument in arguments[:end]:
        flag, equals, value = argument.partition("=")
        if not equals or flag not in switches:
            rewritten.append(argument)
        elif value.lower() not in _GO_BOOLEANS:
            raise BadInput(f"{flag}: {value!r} is not a boolean; write {flag}=true or {flag}=false")
        elif switch := flag if _GO_BOOLEANS[value.lower()] else switches[flag]:
            rewritten.append(switch)
    return rewritten + arguments[end:]


def _keyword(name: str, annotation: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _groups(command: Command) -> dict[str, type[Settings]]:
    """Return the command's Settings parameters: each one's class, by its name."""
    return {
        name: parameter.annotation
        for name, parameter in inspect.signature(command, eval_str=True).parameters.items()
        if inspect.isclass(parameter.annotation) and issubclass(parameter.annotation, Settings)
    }


def _fields(group: type[Settings]) -> list[Setting]:
    return [Setting(name, field, group.heading_of(name)) for name, field in group.model_fields.items()]


def _read_config(
    path: Path, own: list[Setting], every_setting: Callable[[], Iterable[Setting]]
) -> dict[str, list[str]]:
    """Read the config file, and raise `BadInput` for a key that no command knows.

    Another command's key is ignored, so that one file can serve several commands.
    """
    from rescheduler.schema.settings.config_file import read_config

    stored = read_config(path)
    known = {setting.key for setting in own}
    others = iter(every_setting())
    for key in stored:
        while key not in known and (other := next(others, None)):
            known.add(other.key)
        if key not in known:
            guesses = get_close_matches(key, sorted(known), n=1)
            advice = f"did you mean {guesses[0]}?" if guesses else "the keys are the flags that --help lists"
            raise BadInput(f"{path}: no setting is called {key!r}; {advice}")
    return stored


def _warn_of_misspelt_variables(own: list[Setting], every_setting: Callable[[], Iterable[Setting]]) -> None:
    """Warn of each RESCHEDULER_* variable that is nearly a setting's name.

    Other unknown ones are ignored: a Service named rescheduler puts RESCHEDULER_PORT in every pod.
    """
    known = {setting.name.upper() for setting in own}
    for variable in sorted(os.environ):
        name = variable.removeprefix(_VARIABLE_PREFIX)
        if name == variable or name in known:
            continue
        guesses = get_close_matches(name, sorted(known), n=1, cutoff=0.85)
        if guesses and all(setting.variable != variable for setting in every_setting()):
            warn(f"{variable} is not a setting and has no effect; did you mean {_VARIABLE_PREFIX}{guesses[0]}?")


def _validate(group: type[Settings], given: Mapping[str, _Given | None]) -> Settings:
    """Build the Settings from what was given. An error names the flag, variable or key that is wrong."""
    values = {name: found for name in group.model_fields if (found := given[name])}
    try:
        return group.model_validate({name: found.value for name, found in values.items()})
    except ValidationError as error:
        problem = error.errors()[0]
    name = str(problem["loc"][0]) if problem["loc"] else ""
    if problem["type"] == "missing" and name not in values:
        raise BadInput(f"--{name.replace('_', '-')} is required; see --help")
    if problem["type"] == "value_error":
        message = str(problem["ctx"]["error"])
    else:
        message = problem["msg"].replace("Input should", f"{problem['input']!r} should").partition(", unable to")[0]
    raise BadInput(f"{values[name].source}: {message}" if name in values else message)
