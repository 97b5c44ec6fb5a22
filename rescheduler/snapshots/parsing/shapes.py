"""Tells the kind of an object that has none by its fields."""

from rescheduler.schema.kubernetes import kinds
from rescheduler.schema.kubernetes.fields import Json
from rescheduler.schema.kubernetes.kinds import Source

NEEDED = frozenset(kinds.SOURCES) - {kinds.EVENT}  # an Event only adds to an explanation

_TELLING_FIELDS = {
    kinds.NODE: ("status", ("allocatable", "nodeInfo")),
    kinds.POD: ("spec", ("containers",)),
    kinds.BUDGET: ("spec", ("minAvailable", "maxUnavailable")),
}
INDISPENSABLE = frozenset(_TELLING_FIELDS)


def shape_of(item: Json) -> Source | None:
    """Return Node, Pod or PodDisruptionBudget if the object has the fields of one."""
    for source, (part, names) in _TELLING_FIELDS.items():
        if isinstance(fields := item.get(part), dict) and any(name in fields for name in names):
            return source
    return None


def could_be(source: Source, item: Json, *, is_promised: bool) -> bool:
    """True if an object with no kind, and without the telling fields of `shape_of`, has fields that suit this kind.

    `is_promised` says that its path leaves no doubt of the kind.
    """
    fields = item.keys() - {"apiVersion", "kind", "metadata"}
    is_plain = fields <= {"spec", "status"}
    if source not in INDISPENSABLE:
        return is_plain or not fields.isdisjoint(source.model.__annotations__)
    selects_pods = source is kinds.BUDGET and isinstance(spec := item.get("spec"), dict) and "selector" in spec
    return selects_pods or (is_promised and is_plain and bool(fields))
