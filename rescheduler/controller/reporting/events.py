"""The wording of Events.

Anyone who may read a namespace can read its Events, so no Event names a pod of another namespace.
"""

from rescheduler.core.model.pods import Owner, Pod
from rescheduler.core.model.wording import counted
from rescheduler.core.model.workloads import Workload
from rescheduler.core.plans.move import Move
from rescheduler.core.rescue.machine import Ending, Rescue
from rescheduler.kube.events import Recorder, Subject
from rescheduler.live.node_holds import NodeTaints
from rescheduler.schema.stored.ledger import STATE_NAME

_STOPS = (Ending.PLACED_ELSEWHERE, Ending.STOOD_ASIDE)
_CRITICAL, _DISPLACED = "a critical pod", "a pod that makes way for a critical one"


def _pod(pod: Pod) -> Subject:
    return Subject("v1", "Pod", pod.namespace, pod.name, pod.uid)


def _node(node: NodeTaints) -> Subject:
    return Subject("v1", "Node", "", node.name, node.uid)


def _workload(owner: Owner, pod: Pod) -> Subject:
    return Subject(owner.api_version, owner.kind, pod.namespace, owner.name, owner.uid)


def _public_reason(rescue: Rescue) -> str:
    """Return why the rescue ended, in words that are safe for the critical pod's namespace.

    The rescue's own reason may quote the API server or the planner on a victim in another namespace.
    """
    if rescue.refused and rescue.ending is Ending.REFUSED:
        return "an eviction was refused; the controller's log says which, and why"
    strangers = (victim.pod for victim in rescue.plan.moves if victim.pod.namespace != rescue.plan.pod.namespace)
    if rescue.ending is Ending.INVALIDATED or any(pod.name in rescue.why for pod in strangers):
        return "the plan could not be carried out; the controller's log says why"
    return rescue.why


class Events:
    def __init__(self, recorder: Recorder) -> None:
        self._record, self.give_way = recorder.record, recorder.give_way

    def blocked(self, pod: Pod, reason: str) -> None:
        self._record(_pod(pod), "RescueBlocked", f"Nobody is evicted for this pod: {reason}", warning=True)

    def waiting(self, pod: Pod, reason: str) -> None:
        self._record(_pod(pod), "RescueWaiting", f"Nobody is evicted for this pod yet: {reason}")

    def kept_out(self, daemon_set: Workload, node: str) -> None:
        subject = Subject(
            daemon_set.api_version, daemon_set.kind, daemon_set.namespace, daemon_set.name, daemon_set.uid
        )
        message = (
            f"The node {node} has no pod of this DaemonSet, and gets none until a hold for a critical pod lifts. "
            "A rollout may report success without it."
        )
        self._record(subject, "KeptOutByHold", message, warning=True)

    def not_allowed(self, pod: Pod) -> None:
        message = (
            f"This pod asks to be critical, but its namespace is not trusted. "
            f"To allow that, add {pod.namespace} to the rescheduler's --critical-namespaces."
        )
        self._record(_pod(pod), "RescueNotAllowed", message, warning=True)

    def started(self, rescue: Rescue, nodes: list[NodeTaints]) -> None:
        victims = len(rescue.plan.moves)
        how = f"by evicting {counted(victims, 'pod')}" if victims else "as terminating pods leave"
        message = f"Making room on {rescue.plan.node} {how} (rescue {rescue.id})"
        self._record(_pod(rescue.plan.pod), "RescueStarted", message)
        for node in nodes:
            is_own = node.name in rescue.hold.nodes
            keeping = "Keeping room" if rescue.hold.soft and is_own else "Keeping new pods off"
            whom = _CRITICAL if is_own else _DISPLACED
            self._record(_node(node), "HoldPlaced", f"{keeping} for {whom} (rescue {rescue.id})")

    def evicted(self, rescue: Rescue, victim: Move, owner: Owner | None) -> None:
        pod = victim.pod
        whom = _DISPLACED if rescue.is_link or victim.makes_room_for else _CRITICAL
        why = f"from {pod.node} to make room for {whom} (rescue {rescue.id})."
        if victim.lands_on:
            why += f" Its replacement should fit on {victim.lands_on}."
        elif victim.doubt:
            why += f" It may not run again: {victim.doubt}."
        elif not rescue.adopted:
            why += " No node has room for its replacement."
        self._record(_pod(pod), "EvictedForCriticalPod", f"Evicted {why}")
        if owner:
            self._record(_workload(owner, pod), "PodEvicted", f"Evicted {pod.name} {why}")

    def finished(self, rescue: Rescue, nodes: list[NodeTaints]) -> None:
        subject, message = _pod(rescue.plan.pod), f"Rescue {rescue.id} ended: {_public_reason(rescue)}"
        if rescue.ending is Ending.PLACED:
            self._record(subject, "Rescued", f"Bound to {rescue.plan.node} (rescue {rescue.id})")
        elif rescue.ending in _STOPS:
            self._record(subject, "RescueStopped", message)
        elif rescue.ending is not Ending.POD_GONE:
            self._record(subject, "RescueFailed", message, warning=True)
        for node in nodes:
            self._record(_node(node), "HoldLifted", f"Rescue {rescue.id} ended: {rescue.ending}")

    def stranded(self, rescue: Rescue, victim: Move, owner: Owner) -> None:
        message = f"No node has room for the replacement of {victim.pod.name}, which rescue {rescue.id} evicted"
        self._record(_workload(owner, victim.pod), "ReplacementStranded", message, warning=True)

    def not_made(self, rescue: Rescue, victim: Move, owner: Owner) -> None:
        why = victim.doubt or f"the Events of its {victim.pod.owner and victim.pod.owner.kind} may say why"
        message = f"No replacement has been made for {victim.pod.name}, which rescue {rescue.id} evicted: {why}"
        self._record(_workload(owner, victim.pod), "ReplacementNotCreated", message, warning=True)

    def released(self, node: NodeTaints, why: str) -> None:
        unreadable = node.hold is None
        self._record(
            _node(node), "HoldUnreadable" if unreadable else "HoldLifted", f"Lifted: {why}", warning=unreadable
        )

    def ledger_unreadable(self, namespace: str, uid: str, message: str) -> None:
        self._record(Subject("v1", "ConfigMap", namespace, STATE_NAME, uid), "LedgerUnreadable", message, warning=True)
