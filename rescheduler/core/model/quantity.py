"""Kubernetes quantities, as exact fractions: a float would turn 0.1 + 0.2 CPU into 301 millicores."""

import re
from fractions import Fraction
from functools import lru_cache

_BINARY = {suffix: 1024**power for power, suffix in enumerate(("Ki", "Mi", "Gi", "Ti", "Pi", "Ei"), start=1)}
_DECIMAL = {suffix: Fraction(1000) ** power for power, suffix in enumerate(("n", "u", "m", "", *"kMGTPE"), start=-3)}
_QUANTITY = re.compile(
    r"([+-]?(?:\d{1,64}\.?\d{0,64}|\.\d{1,64}))(?:[eE]([+-]?\d{1,2})|([KMGTPE]i|[numkMGTPE]?))", re.A
)


@lru_cache(maxsize=4096)
def parse_quantity(text: str) -> Fraction:
    """Return the value of a quantity such as `100m`, `1.5Gi` or `1E3`. Raise ValueError for anything else."""
    match = _QUANTITY.fullmatch(text.strip())
    if not match:
        raise ValueError(f"{text!r} is not a quantity such as 250m, 2 or 512Mi")
    number, exponent, suffix = match.groups()
    scale = Fraction(10) ** int(exponent) if exponent else _BINARY.get(suffix) or _DECIMAL[suffix]
    return Fraction(number) * scale


def scaled(rule: int | str, total: int, *, round_up: bool) -> int:
    """Return a count, or a percentage of `total`, as a number of pods."""
    if isinstance(rule, int):
        return rule
    return (int(rule.removesuffix("%")) * total + 99 * round_up) // 100


def format_millicores(millicores: int) -> str:
    return str(millicores // 1000) if millicores % 1000 == 0 else f"{millicores}m"


def format_bytes(count: int) -> str:
    """Return a size for people to read: exact where that is short (`2Gi`, `1536Mi`), else to one decimal."""
    for suffix, unit in reversed(_BINARY.items()):
        if abs(count) >= unit:
            smaller = unit // 1024
            if count % unit == 0:
                return f"{count // unit}{suffix}"
            if smaller > 1 and count % smaller == 0 and abs(count) < 10 * unit:
                return f"{count // smaller}{next(name for name, size in _BINARY.items() if size == smaller)}"
            return f"{count / unit:.1f}{suffix}"
    return str(count)
