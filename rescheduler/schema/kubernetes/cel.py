"""Evaluates a device selector, with Kubernetes' functions for quantities and versions.

CEL cannot be given types of ours, so each of those travels as bytes: a letter for its type, and its canonical text.
"""

import re
from collections.abc import Callable
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_lists, ext_optional, ext_strings

from rescheduler.core.model.devices import Device, Match, Verdict
from rescheduler.core.model.quantity import parse_quantity

_NUMBER, _PART = r"(0|[1-9][0-9]*)", r"[0-9A-Za-z-]+"
_VERSION = re.compile(rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-({_PART}(?:\.{_PART})*))?(?:\+{_PART}(?:\.{_PART})*)?")
_BY_LITERAL = re.compile(
    r"""device\s*\.\s*(?:attributes|capacity)\s*(?:\[\s*(?:'([^'\\]*)'|"([^"\\]*)")\s*\]|\.\s*(\w+)\b(?!\s*\())"""
)
_ANY_USE = re.compile(r"\b(?:attributes|capacity)\b")
_BYTES, _BOOL, _INT, _STRING = cel.Type.BYTES, cel.Type.BOOL, cel.Type.INT, cel.Type.STRING


def evaluate(expression: str, device: Device) -> Verdict:
    """Return whether the device matches. An expression that we cannot compile is unknown, never false."""
    program, domains, is_literal = _compiled(expression)
    if isinstance(program, str):
        return Verdict(Match.UNKNOWN, program)
    variable = _as_variable(device)
    absent = [(field, each) for field in ("attributes", "capacity") for each in domains if each not in variable[field]]
    if not is_literal:  # then an empty map could show, as under `in`, and an error could be for a missing domain
        verdict = _verdict_of(program, variable)
        return Verdict(Match.UNKNOWN, verdict.error) if verdict.match is Match.ERROR else verdict
    for field, domain in absent:  # to the scheduler, a domain that the device lacks is an empty map
        variable[field][domain] = {}
    return _verdict_of(program, variable)


def _verdict_of(program: cel.Expression, device: dict[str, Any]) -> Verdict:
    result = program.eval(data={"device": device})
    if result.type() == _BOOL:
        return Verdict(Match.YES if result.value() else Match.NO)
    if result.type() != cel.Type.ERROR:
        return Verdict(Match.ERROR, "its result is not a bool")
    said = str(result.value()).partition(": ")[2]
    return Verdict(Match.ERROR, said.replace("Key not found in map :", "no such key:"))


@lru_cache(maxsize=1024)
def _compiled(expression: str) -> tuple[cel.Expression | str, set[str], bool]:
    """Return the program or why there is none, the domains that the text names, and whether it reads no others."""
    named = ["".join(groups) for groups in _BY_LITERAL.findall(expression)]
    is_literal = len(named) == len(_ANY_USE.findall(expression))
    try:
        return _environment().compile(expression), set(named), is_literal
    except RuntimeError as error:
        return str(error).splitlines()[0].rpartition(": ")[2], set(), False


def _as_variable(device: Device) -> dict[str, Any]:
    attributes: dict[str, dict[str, object]] = {}
    capacity: dict[str, dict[str, object]] = {}
    for name, (kind, value) in device.attributes.items():
        domain, _, identifier = name.partition("/")
        is_version = kind == "version" and _VERSION.fullmatch(str(value))
        attributes.setdefault(domain, {})[identifier] = _version(str(value)) if is_version else value
    for name, each in device.capacity.items():
        domain, _, identifier = name.rpartition("/")
        capacity.setdefault(domain or device.driver, {})[identifier] = _quantity(each.value)
    shareable = {"allowMultipleAllocations": device.is_shareable}
    return {"driver": device.driver, "attributes": attributes, "capacity": capacity, **shareable}


def _quantity(amount: Fraction) -> bytes:
    return f"q{amount}".encode()


def _version(text: str) -> bytes:
    if not _VERSION.fullmatch(text):
        raise ValueError(f"{text!r} is not a version such as 1.2.3")
    return f"v{text.partition('+')[0]}".encode()


def _amount(value: bytes) -> Fraction:
    if not value.startswith(b"q"):
        raise ValueError("that is not a quantity")
    return Fraction(value[1:].decode())


def _precedence(value: bytes) -> tuple[Any, ...]:
    """Return a version's sort key, which begins with its three numbers."""
    if not (value.startswith(b"v") and (match := _VERSION.fullmatch(value[1:].decode()))):
        raise ValueError("that is not a version")
    parts = [(0, int(each), "") if each.isdigit() else (1, 0, each) for each in (match[4] or "").split(".")]
    return int(match[1]), int(match[2]), int(match[3]), match[4] is None, parts


def _compared(one: bytes, other: bytes) -> int:
    key: Callable[[bytes], Any] = _amount if one.startswith(b"q") else _precedence
    return int(key(one) > key(other)) - int(key(one) < key(other))


def _is_quantity(text: str) -> bool:
    try:
        parse_quantity(text)
    except ValueError:
        return False
    return True


def _is_integer(value: bytes) -> bool:
    return _amount(value).denominator == 1 and abs(_amount(value)) < 2**63


def _as_integer(value: bytes) -> int:
    if not _is_integer(value):
        raise ValueError("cannot convert the quantity to an integer")
    return int(_amount(value))


@cache
def _environment() -> cel.Env:
    functions: list[tuple[str, cel.Type, list[cel.Type], Callable[..., Any]]] = [
        ("quantity", _BYTES, [_STRING], lambda text: _quantity(parse_quantity(text))),
        ("isQuantity", _BOOL, [_STRING], _is_quantity),
        ("semver", _BYTES, [_STRING], _version),
        ("isSemver", _BOOL, [_STRING], lambda text: bool(_VERSION.fullmatch(text))),
        ("compareTo", _INT, [_BYTES, _BYTES], _compared),
        ("isGreaterThan", _BOOL, [_BYTES, _BYTES], lambda one, other: _compared(one, other) > 0),
        ("isLessThan", _BOOL, [_BYTES, _BYTES], lambda one, other: _compared(one, other) < 0),
        ("isInteger", _BOOL, [_BYTES], _is_integer),
        ("asInteger", _INT, [_BYTES], _as_integer),
        ("asApproximateFloat", cel.Type.DOUBLE, [_BYTES], lambda value: float(_amount(value))),
        ("add", _BYTES, [_BYTES, _BYTES], lambda one, other: _quantity(_amount(one) + _amount(other))),
        ("sub", _BYTES, [_BYTES, _BYTES], lambda one, other: _quantity(_amount(one) - _amount(other))),
        ("add", _BYTES, [_BYTES, _INT], lambda one, other: _quantity(_amount(one) + other)),
        ("sub", _BYTES, [_BYTES, _INT], lambda one, other: _quantity(_amount(one) - other)),
        ("major", _INT, [_BYTES], lambda value: _precedence(value)[0]),
        ("minor", _INT, [_BYTES], lambda value: _precedence(value)[1]),
        ("patch", _INT, [_BYTES], lambda value: _precedence(value)[2]),
    ]
    overloads: dict[str, list[cel.Overload]] = {}
    for number, (name, result, given, does) in enumerate(functions):
        overloads.setdefault(name, []).append(cel.Overload(f"k8s_{number}", result, given, given[0] == _BYTES, does))
    declared = [cel.FunctionDecl(name, each) for name, each in overloads.items()]
    extensions = [
        ext_bindings.ExtBindings(),
        ext_lists.ExtLists(),
        ext_optional.ExtOptional(),
        ext_strings.ExtStrings(),
    ]
    return cel.NewEnv(
        variables={"device": cel.Type.Map(_STRING, cel.Type.DYN)},
        extensions=[*extensions, cel.CelExtension("kubernetes", declared)],
    )
