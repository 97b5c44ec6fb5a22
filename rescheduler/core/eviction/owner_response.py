"""What a pod's owner does once the pod is evicted or preempted: makes it again, now or later, or never."""

from collections.abc import Sequence
from enum import IntEnum, auto
from typing import NamedTuple

from rescheduler.core.eviction.machines import migrates
from rescheduler.core.eviction.quotas import quota_shortage
from rescheduler.core.eviction.refusals import why_replacement_is_refused
from rescheduler.core.eviction.replacement import replacement_of, replacement_spec, template_of
from rescheduler.core.eviction.rules import Protection, Rule
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import controller_of, is_owned_by, job_of, scalable_owner, siblings_of
from rescheduler.core.model.nodes import Namespace
from rescheduler.core.model.operators import PER_NODE_KINDS, Pods, injected_gate, operator_of
from rescheduler.core.model.pods import Mark, Owner, Pod, PodSpec
from rescheduler.core.model.policy import KNOWN_PROFILES
from rescheduler.core.model.workloads import Workload
from rescheduler.core.scheduler.devices.survey import UNDECIDED
from rescheduler.core.scheduler.filters.dynamic_resources import flaw_in_devices
from rescheduler.core.scheduler.filters.node_affinity import names_its_nodes
from rescheduler.core.scheduler.unmodelled import unmodelled_need

_IN_A_GANG = "it is part of a gang, whose scheduling we do not model"


class When(IntEnum):
    """When the replacement is made, soonest first."""

    AT_ONCE = auto()
    ONCE_GONE = auto()  # when the old pod has stopped
    AFTER_BACKOFF = auto()  # some seconds after that
    LATER = auto()  # only once something else has been mended
    NEVER = auto()


class Response(NamedTuple):
    when: When
    doubt: str | None = None  # why we cannot show that a replacement will be made and placed, as a clause about the pod
    protection: Protection | None = None  # set if evicting it would end its work for good, or free nothing


def response_to(pod: Pod, cluster: Cluster, together_with: Sequence[Pod] = ()) -> Response:
    """Return what the owner will do. `together_with` may share the pod's quota or its Job's failure limit."""
    namespace = cluster.all(Namespace).get(pod.namespace)
    if namespace and namespace.deleting:
        return Response(When.NEVER, "its namespace is being deleted")
    leaving = [pod, *(other for other in together_with if other.uid != pod.uid and other.namespace == pod.namespace)]
    response = _by_owner(pod, cluster, leaving)
    if response.protection or response.when >= When.LATER:
        return response
    spec = replacement_spec(pod, cluster)
    if refusal := _refusal_by_admission(pod, spec, cluster, leaving):
        return Response(When.LATER, refusal)
    if doubt := why_no_landing_is_shown(pod, spec, cluster) or (_IN_A_GANG if pod.is_in_an_unmodelled_gang else None):
        response = Response(response.when, response.doubt or doubt)
    if shortage := quota_shortage(leaving, cluster, after_they_leave=False):
        doubt = f"{shortage}, and other pods wait for it" if _others_lack_pods(pod, cluster) else None
        return Response(When.AFTER_BACKOFF, response.doubt or doubt)
    return response


def why_no_landing_is_shown(pod: Pod, spec: PodSpec, cluster: Cluster) -> str | None:
    """Return, as a clause, why its replacement, of this spec, may stay pending even where the filters find a place."""
    if gates := ", ".join(spec.gates) or injected_gate(pod):
        return f"its replacement gets the scheduling gate {gates}, and nothing shows that this will be lifted"
    if not spec.unmodelled and (spec.device_claims or cluster.served_by_dra):
        new = replacement_of(pod, cluster)
        if (flaw := flaw_in_devices(new, cluster)) and flaw.cause != UNDECIDED:
            return f"its replacement would get no devices: {flaw.detail}"
        return (need := unmodelled_need(new, cluster)) and f"it has {need}, which we do not model"
    return spec.unmodelled and f"it has {spec.unmodelled}, which we do not model"


def is_replaced_once_gone(pod: Pod, cluster: Cluster) -> bool:
    """True if a terminating pod's replacement is still to be made. Most owners have made it already."""
    if job := job_of(pod, cluster):
        return job.waits_for_exit
    return _keeps_its_name(pod) and When.AT_ONCE < response_to(pod, cluster).when < When.LATER


def _keeps_its_name(pod: Pod) -> bool:
    if pod.owner is None or pod.owner.kind == "StatefulSet":
        return pod.owner is not None
    return (operator := operator_of(pod.owner)) is not None and operator.pods is Pods.MADE_AGAIN


def is_known_to_be_replaced(pod: Pod) -> bool:
    """True if the table of operators or the pod's annotation says that its custom owner makes it again.

    The table does not vouch for the work of a pod that runs once.
    """
    operator = operator_of(pod.owner)
    by_table = operator is not None and operator.pods in (Pods.REPLACED, Pods.MADE_AGAIN) and not pod.spec.runs_once
    return pod.owner is not None and not pod.owner.is_built_in and (by_table or Mark.REPLACED in pod.marks)


def is_per_node(pod: Pod, cluster: Cluster) -> bool:
    """True if a custom resource runs the pod for its node's sake, as a DaemonSet would."""
    if pod.owner is None or pod.owner.is_built_in:
        return False
    is_placed_as_a_daemon = names_its_nodes(pod.spec) and any(term.names for term in pod.spec.node_affinity or ())
    has_other_work = pod.spec.claims or pod.spec.runs_once or scalable_owner(pod, cluster)
    return (is_placed_as_a_daemon and not has_other_work) or pod.owner.kind in PER_NODE_KINDS


def unready_predecessor(pod: Pod, cluster: Cluster) -> str | None:
    """Return, as a clause, the lower ordinal that an OrderedReady StatefulSet waits for before it makes this pod."""
    owner = controller_of(pod, cluster)
    if pod.owner is None or pod.owner.kind != "StatefulSet" or (owner and not owner.ordered):
        return None
    own, ready = pod.ordinal, set()
    for sibling in sorted(cluster.by_owner.members(pod.owner.uid), key=lambda each: each.name):
        ordinal = sibling.ordinal
        is_itself = sibling.original.name == pod.original.name
        if is_itself or (own is not None and ordinal is not None and ordinal > own):
            continue
        if not (sibling.node and sibling.ready) or sibling.terminating:
            return f"its StatefulSet first waits for {sibling.original.name} to be Ready"
        ready.add(ordinal)
    if own is not None and len(ready) < ((owner.place_of(own) or 0) if owner else own):
        return "its StatefulSet first waits for a pod of a lower ordinal, which is missing"
    return None


def _by_owner(pod: Pod, cluster: Cluster, leaving: list[Pod]) -> Response:
    if pod.owner is None:
        return _lost(pod, Rule.NO_CONTROLLER, "it has no controller to replace it")
    if pod.owner.kind == "Node":
        return _on_the_same_node(Rule.MIRROR, "it is a mirror pod")
    if pod.owner.kind in PER_NODE_KINDS:
        detail = "it belongs to a DaemonSet" if pod.owner.kind == "DaemonSet" else "its owner runs it on this very node"
        return _on_the_same_node(Rule.DAEMON_SET, detail)
    if (template := template_of(pod, cluster)) and template.node:
        return _on_the_same_node(Rule.PINNED, "its template names a node, so it would come straight back")
    owner = controller_of(pod, cluster)
    if owner and (owner.deleting or owner.replicas == 0):
        return Response(When.NEVER, f"its {owner.kind} {'is being deleted' if owner.deleting else 'wants no pods'}")
    if is_owned_by(pod, "Job"):
        return _by_job(pod, owner, sum(other.owner == pod.owner for other in leaving), cluster)
    if is_owned_by(pod, "StatefulSet") or (owner and owner.kind == "StatefulSet"):  # Kruise's works alike
        return _by_stateful_set(pod, owner, cluster)
    if is_owned_by(pod, "ReplicaSet") or is_owned_by(pod, "ReplicationController"):
        return Response(When.AT_ONCE)
    return _by_custom_owner(pod, pod.owner, cluster)


def failures_left(job: Workload, cluster: Cluster) -> int | None:
    """Return how many evictions the Job survives, or None for any number.

    Its status lags by a second or more, so a pod that has left since then is taken to have failed.
    """
    if job.failures_left is None:
        return None
    pods = cluster.by_owner.members(job.uid) if job.active else ()
    uncounted = job.active - sum(not (pod.terminating or Mark.EXPECTED in pod.marks) for pod in pods)
    return job.failures_left - max(0, uncounted)


def may_fail_its_job(pod: Pod, cluster: Cluster) -> bool:
    """True if every pod of its Job has opted in to losing its work. A Job that fails stops them all."""
    others = (each for each in siblings_of(pod, cluster) if not each.terminating)
    return Mark.MAY_EVICT in pod.marks and all(Mark.MAY_EVICT in each.marks for each in others)


def _by_job(pod: Pod, job: Workload | None, evictions: int, cluster: Cluster) -> Response:
    if job is None:
        return _lost(pod, Rule.JOB, "its Job is unknown, and might fail for good", When.AFTER_BACKOFF)
    failure = Protection(Rule.JOB, "its Job would fail for good")
    when = When.AFTER_BACKOFF if job.waits_for_exit else When.NEVER
    if (left := failures_left(job, cluster)) is not None and left < evictions:
        return Response(when, failure.detail, None if may_fail_its_job(pod, cluster) else failure)
    if job.failures_per_index is not None and pod.index_failures >= job.failures_per_index:
        return _lost(pod, failure.rule, failure.detail, when)
    if job.job_risk:
        return _lost(pod, Rule.JOB, job.job_risk, When.AFTER_BACKOFF)
    return Response(When.AFTER_BACKOFF)


def _by_stateful_set(pod: Pod, owner: Workload | None, cluster: Cluster) -> Response:
    if owner and not owner.wants_ordinal(pod.ordinal):
        return Response(When.NEVER, "its StatefulSet no longer wants this ordinal")
    waiting = unready_predecessor(pod, cluster)
    return Response(When.LATER, waiting) if waiting else Response(When.ONCE_GONE)


def _by_custom_owner(pod: Pod, owner: Owner, cluster: Cluster) -> Response:
    """Return what a custom resource does, with a doubt unless something shows that it makes the pod again.

    That takes a replica count, a machine that migrates, the table of operators, or an annotation.
    """
    if _keeps_its_name(pod):
        return Response(When.ONCE_GONE)
    if is_known_to_be_replaced(pod) or any(each.replicas or each.migrates for each in cluster.owners_of(pod)):
        return Response(When.AT_ONCE)
    if names_its_nodes(pod.spec):
        return _on_the_same_node(Rule.PINNED, "its owner runs it on this very node")
    if pod.spec.runs_once and Mark.MACHINE not in pod.marks:
        return _lost(
            pod, Rule.ONE_SHOT, f"it runs only once, and its {owner.kind} may not start it again", When.AT_ONCE
        )
    return Response(When.AT_ONCE, unknown_owner(owner))


def unknown_owner(owner: Owner) -> str:
    return f"nothing shows that its {owner.kind} makes it again"


def _lost(pod: Pod, rule: Rule, detail: str, when: When = When.NEVER) -> Response:
    """Return the response for a pod whose work could be lost for good, which protects it unless it has opted in."""
    return Response(when, detail, None if Mark.MAY_EVICT in pod.marks else Protection(rule, detail))


def _on_the_same_node(rule: Rule, detail: str) -> Response:
    return Response(When.NEVER, detail, Protection(rule, detail))


def _refusal_by_admission(pod: Pod, spec: PodSpec, cluster: Cluster, leaving: list[Pod]) -> str | None:
    if refusal := why_replacement_is_refused(pod, spec, cluster):
        return refusal
    if spec.scheduler != pod.spec.scheduler and spec.scheduler not in KNOWN_PROFILES:
        return f"its template now names the scheduler {spec.scheduler}"
    return quota_shortage(leaving, cluster, after_they_leave=not migrates(pod, cluster))  # both launchers run at once


def _others_lack_pods(pod: Pod, cluster: Cluster) -> bool:
    """True if another workload of the namespace is short of pods, and so may take the quota that this pod frees."""
    return any(
        each.kind in ("ReplicaSet", "ReplicationController", "StatefulSet", "Job")
        and each.namespace == pod.namespace
        and not (pod.owner and each.uid == pod.owner.uid)
        and len(cluster.by_owner.get(each.uid, ())) < (each.replicas or 0)
        for each in cluster.all(Workload).values()
    )
