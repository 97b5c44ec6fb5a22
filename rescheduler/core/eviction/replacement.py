"""The pod that an owner makes in another's place, as admission leaves it. `owner_response` says whether it does."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import TypeVar

from rescheduler.core.admission.limit_ranges import with_containers, with_defaults
from rescheduler.core.eviction.machines import with_cpu_needs
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import controller_of
from rescheduler.core.model.admission import Answer
from rescheduler.core.model.devices import EXTENDED, ClaimEntry, DeviceClass
from rescheduler.core.model.frozen import FrozenMap, shared
from rescheduler.core.model.pods import DEFAULT_SCHEDULER, Container, Mark, Pod, PodSpec, PriorityClass, Violation
from rescheduler.core.model.resources import Resources, is_extended
from rescheduler.core.model.selectors import NodeSelector, NodeTerm
from rescheduler.core.model.workloads import Template

T = TypeVar("T")


def template_of(pod: Pod, cluster: Cluster) -> Template | None:
    """Return the template that the pod's replacement is made from, if we have it.

    Below its partition a StatefulSet uses the old revision, of which the pod itself is the best record.
    """
    owner = controller_of(pod, cluster)
    if owner is None or (owner.partition and (pod.ordinal or 0) - owner.first_ordinal < owner.partition):
        return None
    return owner.template


def question_of(pod: Pod, cluster: Cluster) -> str:
    """Return the key of the dry run that asks about the pod's replacement.

    Pods share one if their owner makes them all from one template, with no ordinal.
    """
    is_alike = pod.owner and pod.owner.kind != "StatefulSet" and template_of(pod, cluster)
    return pod.owner.uid if pod.owner and is_alike else f"{pod.namespace}/{pod.original.name}"


def answer_for(pod: Pod, cluster: Cluster) -> Answer | None:
    """Return what the API server said of the pod's replacement, if it was asked."""
    answers = cluster.all(Answer)
    answer = answers.get(question_of(pod, cluster)) if answers else None
    return answer if answer and answer.template == template_of(pod, cluster) else None


def replacement_spec(pod: Pod, cluster: Cluster) -> PodSpec:
    """Return the spec that the pod's replacement will have after admission."""
    answer = answer_for(pod, cluster)
    spec = answer.spec if answer else _expected_spec(pod, cluster)
    if EXTENDED in pod.made_claims and not cluster.all(DeviceClass):
        spec = _with_an_unknown_claim(spec)
    return with_cpu_needs(spec, pod, cluster) if Mark.MACHINE in pod.marks else spec


def _with_an_unknown_claim(spec: PodSpec) -> PodSpec:
    """Put a claim in place of the extended resources, since a class that we do not see may serve them on any node."""
    requests = shared(FrozenMap({name: amount for name, amount in spec.requests.items() if not is_extended(name)}))
    return shared(replace(spec, requests=requests, device_claims=(*spec.device_claims, ClaimEntry(EXTENDED))))


def _expected_spec(pod: Pod, cluster: Cluster) -> PodSpec:
    if template := template_of(pod, cluster):
        spec = _admitted(with_defaults(template.spec, pod.namespace, cluster), pod.spec)
    else:
        spec = pod.spec
    spec = with_defaults(spec, pod.namespace, cluster)
    current = class_for(spec.priority_class, cluster)
    if current is None or (current.value, current.may_preempt) == (spec.priority, spec.may_preempt):
        return spec
    return shared(replace(spec, priority=current.value, may_preempt=current.may_preempt))


def class_for(name: str, cluster: Cluster) -> PriorityClass | None:
    """Return the PriorityClass that admission gives a new pod with this class name, or with none.

    It may differ from an older pod's: a class can be made again with another value, or become the default.
    """
    classes = cluster.all(PriorityClass)
    if name:
        return classes.get(name)
    return min((each for each in classes.values() if each.is_default), key=lambda e: (e.value, e.name), default=None)


def replacement_of(pod: Pod, cluster: Cluster) -> Pod:
    """Return the pending pod that will replace this one. Its name ends in a plus sign, as no real one does."""
    template = template_of(pod, cluster)
    is_relabelled = template is not None and not template.labels.items() <= pod.labels.items()
    replacement = Pod(
        replacement_uid(pod),
        pod.namespace,
        f"{pod.original.name}+",
        _as_filtered(replacement_spec(pod, cluster)),
        FrozenMap(pod.labels | template.labels) if template and is_relabelled else pod.labels,
        owner=pod.owner,
        marks=pod.marks & ~Mark.PREEMPTED | Mark.EXPECTED,
        created=pod.created,
        ready=pod.ready,  # whatever keeps this pod from being Ready may keep the next
        protected_until=pod.protected_until and math.inf,  # a timed opt-out starts again
        group=pod.group,
        replaces=pod,
    )
    return cluster.counted(replacement) if replacement.spec.device_claims else replacement


def replacement_uid(pod: Pod) -> str:
    """Return the key under which a forecast keeps the pod's replacement."""
    return f"{pod.uid}+"


def _as_filtered(spec: PodSpec) -> PodSpec:
    """Return the spec as the scheduler will meet it: with its gates lifted."""
    return shared(replace(spec, gates=())) if spec.gates else spec


def smaller_replacement_of(pod: Pod, cluster: Cluster) -> Pod | None:
    """Return the replacement with only its template's requests, if those are smaller than the pod's.

    We cannot tell a sidecar, which comes back, from a resize or an edit of the template, which does not.
    """
    template, largest = template_of(pod, cluster), replacement_of(pod, cluster)
    if template is None or answer_for(pod, cluster):
        return None
    requests = shared(FrozenMap(largest.requests | with_defaults(template.spec, pod.namespace, cluster).requests))
    if requests == largest.requests:
        return None
    return replace(largest, spec=_as_filtered(shared(replace(largest.spec, requests=requests))))


@lru_cache(maxsize=4096)
def _admitted(template: PodSpec, old: PodSpec) -> PodSpec:
    """Combine a template with whatever the old pod has besides.

    Admission added that: a RuntimeClass's selector, a sidecar's requests, a priority. It will do so again. Where both
    constrain the same label the template wins, since it may have changed. A StatefulSet's claims follow the ordinal.
    """
    spread_keys = {each.topology_key for each in template.spread}
    resized = with_containers(old, _containers(template, old))
    return replace(
        resized,
        requests=_larger(template.requests, resized.requests),
        limits=_larger(template.limits, resized.limits),
        violations=_violations(template, old),
        inline_drivers=_both(template.inline_drivers, old.inline_drivers),
        priority_class=template.priority_class or old.priority_class,
        tolerations=_both(template.tolerations, old.tolerations),
        host_ports=_both(template.host_ports, old.host_ports),
        node_selector=shared(FrozenMap(old.node_selector | template.node_selector)),
        node_affinity=_node_affinity(template.node_affinity, old.node_affinity),
        affinity=_both(template.affinity, old.affinity),
        anti_affinity=_both(template.anti_affinity, old.anti_affinity),
        spread=template.spread + tuple(each for each in old.spread if each.topology_key not in spread_keys),
        preferred_nodes=_both(template.preferred_nodes, old.preferred_nodes),
        preferred_pods=_both(template.preferred_pods, old.preferred_pods),
        preferred_spread=template.preferred_spread or old.preferred_spread,
        os=template.os or old.os,
        gates=template.gates,
        node_features=template.node_features | old.node_features,
        device_claims=tuple({each.name: each for each in (*old.device_claims, *template.device_claims)}.values()),
        scheduler=old.scheduler if template.scheduler == DEFAULT_SCHEDULER else template.scheduler,
        unmodelled=template.unmodelled or old.unmodelled,
    )


def _containers(template: PodSpec, old: PodSpec) -> tuple[Container, ...]:
    """Return the template's containers with whatever values they were given besides, and those that were injected."""
    known = {each.name: each for each in old.containers}
    containers = dict(known) if _has_injected_containers(old, template) else {}
    for each in template.containers:
        before = known.get(each.name, each)
        requests, limits = FrozenMap(before.requests | each.requests), FrozenMap(before.limits | each.limits)
        containers[each.name] = replace(each, requests=requests, limits=limits)
    return tuple(containers.values())


def _violations(template: PodSpec, old: PodSpec) -> frozenset[Violation]:
    """Return the replacement's Pod Security violations.

    Admission fills in what the template omits and the old pod has. An injected container brings its own.
    """
    own = frozenset(each for each in template.violations if not each.is_omission or each in old.violations)
    return own | old.violations if _has_injected_containers(old, template) else own


def _has_injected_containers(old: PodSpec, template: PodSpec) -> bool:
    """True if the pod has containers besides its template's. If it shares no name with that, they were renamed."""
    written, present = ({each.name for each in spec.containers} for spec in (template, old))
    return bool(present & written and present - written)


def _larger(one: Resources, other: Resources) -> Resources:
    return shared(FrozenMap({name: max(one.get(name, 0), other.get(name, 0)) for name in sorted({*one, *other})}))


def _both(first: tuple[T, ...], second: tuple[T, ...]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(first + second))


def _node_affinity(template: NodeSelector | None, old: NodeSelector | None) -> NodeSelector | None:
    """Return the old pod's terms if admission only narrowed the template's. Else require both, the template first."""
    if template is None or old is None:
        return old if template is None else template
    if all(any(_narrows(term, written) for term in old) for written in template):
        return tuple(term for term in old if any(_narrows(term, written) for written in template))
    keys = {each.key for term in template for each in term.labels}
    added = dict.fromkeys(
        NodeTerm(tuple(each for each in term.labels if each.key not in keys), term.names) for term in old
    )
    return tuple(NodeTerm(term.labels + more.labels, term.names or more.names) for term in template for more in added)


def _narrows(term: NodeTerm, wider: NodeTerm) -> bool:
    return {*wider.labels, *wider.names} <= {*term.labels, *term.names}
