"""Reads a node's taints and hold record, in the form that a conditional write of them needs."""

from typing import NamedTuple

from rescheduler.core.model.nodes import HOLD_ANNOTATION, Taint
from rescheduler.core.rescue.hold import Hold, is_ours
from rescheduler.schema.kubernetes.fields import Json
from rescheduler.schema.stored.base import Unreadable
from rescheduler.schema.stored.hold import read_hold


class NodeTaints(NamedTuple):
    """A node's taints at one resourceVersion, split into ours and everyone else's, with its hold record."""

    name: str
    uid: str
    version: str
    others: tuple[Json, ...]  # everyone else's taints, verbatim: the list can only be written whole
    ours: tuple[Taint, ...]
    annotated: bool  # it has the hold annotation, readable or not
    hold: Hold | None  # None if there is no record, or it cannot be read

    @property
    def held(self) -> bool:
        """True if the node has our taint or our annotation. Either counts without the other."""
        return bool(self.ours) or self.annotated

    def carries(self, hold: Hold) -> bool:
        """True if the node has both the taint and the record of this hold."""
        return hold.taint in self.ours and self.hold is not None and self.hold.rescue == hold.rescue

    def is_shared_with(self, hold: Hold) -> bool:
        """True if it is held by the same chain or command as this hold, which may therefore take its place."""
        if self.hold is None:
            return False
        if hold.room and self.hold.room:
            return hold.room.rescue == self.hold.room.rescue
        return hold.owner is not None and hold.rescue == self.hold.rescue

    def is_held_for(self, pod_uid: str) -> bool:
        """True if either the taint or the record names this pod."""
        return any(taint.value == pod_uid for taint in self.ours) or bool(self.hold and self.hold.pod_uid == pod_uid)


def node_taints(node: Json, taint_key: str) -> NodeTaints:
    metadata = node["metadata"]
    record = (metadata.get("annotations") or {}).get(HOLD_ANNOTATION)
    try:
        hold = None if record is None else read_hold(record)
    except Unreadable:
        hold = None
    ours, others = [], []
    for each in (node.get("spec") or {}).get("taints") or ():
        taint = Taint(each["key"], each.get("value", ""), each["effect"])
        if is_ours(taint, taint_key, hold):
            ours.append(taint)
        else:
            others.append(each)
    identity = metadata["name"], metadata["uid"], metadata["resourceVersion"]
    return NodeTaints(*identity, tuple(others), tuple(ours), record is not None, hold)
