"""The spec of a pod or a template. The pods of a workload repeat one spec, so each distinct one is converted once."""

from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import replace
from hashlib import blake2b
from sys import intern
from typing import Annotated

from pydantic import AfterValidator
from pydantic_core import to_json
from typing_extensions import TypedDict

from rescheduler.core.model.devices import ClaimEntry
from rescheduler.core.model.frozen import shared
from rescheduler.core.model.pods import DEFAULT_SCHEDULER, SYSTEM_PRIORITY, PodSpec
from rescheduler.core.model.resources import CPU, MEMORY
from rescheduler.schema.kubernetes import containers, placement, pod_security, pod_volumes
from rescheduler.schema.kubernetes.fields import NOTHING, labels_of
from rescheduler.schema.kubernetes.groups import NativeGroup
from rescheduler.schema.kubernetes.label_selectors import UnparsableSelector, node_selector_of

SYSTEM_CLASSES = {"system-cluster-critical": SYSTEM_PRIORITY, "system-node-critical": SYSTEM_PRIORITY + 1000}
_MOST_REMEMBERED = 32_768
_converted: OrderedDict[bytes, PodSpec] = OrderedDict()


class Gate(TypedDict, total=False):
    name: str  # older snapshots lack it


class ClaimEntryJson(TypedDict, total=False):
    name: str
    resourceClaimName: str
    resourceClaimTemplateName: str


class SpecJson(pod_security.SecuredSpec, TypedDict, total=False):
    nodeName: str
    priority: int
    priorityClassName: str
    preemptionPolicy: str
    schedulerName: str
    schedulingGates: list[Gate]
    terminationGracePeriodSeconds: int
    restartPolicy: str
    activeDeadlineSeconds: int
    runtimeClassName: str
    tolerations: list[placement.TolerationJson]
    nodeSelector: dict[str, str]
    affinity: placement.Affinity
    topologySpreadConstraints: list[placement.SpreadJson]
    resourceClaims: list[ClaimEntryJson]
    workloadRef: NativeGroup  # native gang scheduling, under its first name
    schedulingGroup: NativeGroup  # the same, under its later name


def _without_idle_volumes(spec: SpecJson) -> SpecJson:
    if "volumes" in spec and (volumes := pod_volumes.drop_idle_volumes(spec, spec.pop("volumes"))):
        spec["volumes"] = volumes
    return spec


SlimSpec = Annotated[SpecJson, AfterValidator(_without_idle_volumes)]


def pod_spec_of(spec: SpecJson, namespace: str, labels: Mapping[str, str]) -> PodSpec:
    """Return the spec's value, from a cache if an equal spec was converted before.

    `namespace` and `labels` are the pod's own. Its affinity terms and spread constraints may refer to them.
    """
    refers_to_itself = "affinity" in spec or "topologySpreadConstraints" in spec
    text = to_json(({**spec, "nodeName": ""}, (namespace, labels) if refers_to_itself else None))
    digest = blake2b(text, digest_size=16).digest()
    known = _converted.get(digest)
    if known is None:
        known = _converted[digest] = shared(_convert(spec, namespace, labels))
        if len(_converted) > _MOST_REMEMBERED:
            _converted.popitem(last=False)
    return known


def _convert(spec: SpecJson, namespace: str, labels: Mapping[str, str]) -> PodSpec:
    volumes, priority_class = spec.get("volumes", ()), intern(spec.get("priorityClassName", ""))
    affinity: placement.Affinity = spec.get("affinity", NOTHING)
    required_nodes = affinity.get("nodeAffinity", NOTHING).get("requiredDuringSchedulingIgnoredDuringExecution")
    alone = PodSpec(
        requests=containers.declared_requests(spec),
        limits=containers.declared_limits(spec),
        unset_cpu=containers.containers_without(spec, CPU),
        unset_memory=containers.containers_without(spec, MEMORY),
        priority=spec.get("priority", SYSTEM_CLASSES.get(priority_class, 0)),
        priority_class=priority_class,
        may_preempt=spec.get("preemptionPolicy") != "Never",
        scheduler=intern(spec.get("schedulerName") or DEFAULT_SCHEDULER),
        gates=tuple(each.get("name", "(unnamed)") for each in spec.get("schedulingGates", ())),
        grace_period=spec.get("terminationGracePeriodSeconds", 30),
        runs_once=spec.get("restartPolicy", "Always") != "Always",
        has_deadline="activeDeadlineSeconds" in spec,
        os=intern(spec.get("os", NOTHING).get("name", "")),
        tolerations=placement.tolerations_of(spec.get("tolerations", ())),
        node_selector=labels_of(spec.get("nodeSelector")),
        node_affinity=node_selector_of(required_nodes),
        preferred_nodes=placement.preferred_nodes(affinity),
        host_ports=containers.host_ports(spec),
        claims=pod_volumes.claim_names(volumes),
        ephemeral_volumes=pod_volumes.ephemeral_volumes(volumes),
        empty_dir=any("emptyDir" in volume for volume in volumes),
        scratch=pod_volumes.has_scratch(spec, volumes),
        host_data=pod_volumes.has_host_data(spec, volumes),
        node_features=containers.node_features(spec),
        device_claims=tuple(map(_claim_entry, spec.get("resourceClaims", ()))),
        unmodelled=_unmodelled(spec),
        containers=containers.containers_of(spec),
        is_sized_whole=any(spec.get("resources", NOTHING).values()),
        violations=pod_security.violations_of(spec),
        inline_drivers=tuple(sorted({intern(volume["csi"]["driver"]) for volume in volumes if "csi" in volume})),
    )
    spread = spec.get("topologySpreadConstraints", ())
    if not spread and "podAffinity" not in affinity and "podAntiAffinity" not in affinity:
        return alone
    try:
        return replace(
            alone,
            affinity=placement.required_pods(affinity.get("podAffinity", NOTHING), namespace, labels),
            anti_affinity=placement.required_pods(affinity.get("podAntiAffinity", NOTHING), namespace, labels),
            preferred_pods=placement.preferred_pods(affinity, namespace, labels),
            spread=placement.spread_constraints(spread, "DoNotSchedule", labels),
            preferred_spread=placement.spread_constraints(spread, "ScheduleAnyway", labels),
        )
    except UnparsableSelector:
        return replace(alone, unmodelled="a pod selector that cannot be parsed")


def _claim_entry(entry: ClaimEntryJson) -> ClaimEntry:
    return ClaimEntry(entry.get("name", ""), entry.get("resourceClaimName"), entry.get("resourceClaimTemplateName"))


def _unmodelled(spec: SpecJson) -> str | None:
    """Return what the spec uses that our model of the scheduler does not cover, or None."""
    volumes = spec.get("volumes", ())
    if pod_volumes.has_inline_disk(volumes):
        return "an in-tree disk without a claim"
    if any(each.get("operator", "") not in placement.TOLERATION_OPERATORS for each in spec.get("tolerations", ())):
        return "a toleration with an operator other than Equal or Exists"
    return None
