"""Nodes and namespaces."""

import re
from sys import intern
from typing import Required

from typing_extensions import TypedDict

from rescheduler.core.admission.pod_security import BASELINE, RESTRICTED
from rescheduler.core.model.frozen import shared
from rescheduler.core.model.nodes import Namespace, Node, Taint
from rescheduler.core.model.resources import rounded_up
from rescheduler.schema.kubernetes.fields import (
    NOTHING,
    Condition,
    Metadata,
    Quantities,
    amounts_of,
    find_condition,
    labels_of,
)

NAMESPACE_NAME = "kubernetes.io/metadata.name"
POD_SECURITY, POD_SECURITY_VERSION = "pod-security.kubernetes.io/enforce", "pod-security.kubernetes.io/enforce-version"
_VERSION = re.compile(r"v1\.([0-9]{1,3})")
_PRESSURE_TAINTS = ("node.kubernetes.io/disk-pressure", "node.kubernetes.io/pid-pressure")
NodeAnnotations = TypedDict("NodeAnnotations", {"rescheduler.io/hold": str}, total=False)


class LabelledMetadata(Metadata, total=False):
    labels: dict[str, str]


class NodeMetadata(LabelledMetadata, total=False):
    uid: str
    annotations: NodeAnnotations


class TaintJson(TypedDict, total=False):
    key: Required[str]
    value: str
    effect: Required[str]


class NodeSpec(TypedDict, total=False):
    unschedulable: bool
    taints: list[TaintJson]


class NodeStatus(TypedDict, total=False):
    allocatable: Quantities
    capacity: Quantities
    conditions: list[Condition]
    declaredFeatures: list[str]


class NodeJson(TypedDict, total=False):
    metadata: Required[NodeMetadata]
    spec: NodeSpec
    status: NodeStatus


class NamespaceStatus(TypedDict, total=False):
    phase: str


class NamespaceJson(TypedDict, total=False):
    metadata: Required[LabelledMetadata]
    status: NamespaceStatus


def taint_of(taint: TaintJson) -> Taint:
    return Taint(taint["key"], taint.get("value", ""), taint["effect"])


def node_of(node: NodeJson) -> Node:
    """Return the node's value.

    A node with no Ready condition counts as Ready, because a real one in that state carries the not-ready taint.
    """
    metadata = node["metadata"]
    spec: NodeSpec = node.get("spec", NOTHING)
    status: NodeStatus = node.get("status", NOTHING)
    ready = find_condition(status.get("conditions", ()), "Ready")
    taints = tuple(map(taint_of, spec.get("taints", ())))
    pressures = (find_condition(status.get("conditions", ()), kind) for kind in ("DiskPressure", "PIDPressure"))
    return Node(
        name=intern(metadata["name"]),
        allocatable=rounded_up(amounts_of(status.get("allocatable", status.get("capacity")))),
        labels=labels_of(metadata.get("labels")),
        taints=shared(taints),
        uid=metadata.get("uid", ""),
        ready=ready is None or ready["status"] == "True",
        cordoned=spec.get("unschedulable", False),
        deleting="deletionTimestamp" in metadata,
        under_pressure=any(each and each["status"] == "True" for each in pressures)
        or any(taint.key in _PRESSURE_TAINTS for taint in taints),
        declared_features=shared(frozenset(status.get("declaredFeatures", ()))),
        hold_record=metadata.get("annotations", NOTHING).get("rescheduler.io/hold"),
    )


def unreadable_node(remains: NodeJson) -> Node:
    """Return a stand-in that has no room and is not Ready.

    It keeps the node's labels and taints, which show its zone and any hold of ours.
    """
    return node_of({**remains, "status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}})


def namespace_value(namespace: NamespaceJson) -> Namespace:
    """Return the namespace's value, with the name label that the API server gives every namespace.

    As there, a Pod Security level that cannot be parsed counts as `restricted`.
    """
    metadata = namespace["metadata"]
    name = intern(metadata["name"])
    labels = labels_of({**metadata.get("labels", {}), NAMESPACE_NAME: name})
    is_terminating = namespace.get("status", NOTHING).get("phase") == "Terminating"
    level, version = labels.get(POD_SECURITY), _VERSION.fullmatch(labels.get(POD_SECURITY_VERSION, ""))
    return Namespace(
        name,
        labels,
        deleting=is_terminating or "deletionTimestamp" in metadata,
        pod_security=None if level in (None, "privileged") else BASELINE if level == BASELINE else RESTRICTED,
        pod_security_version=int(version[1]) if version else None,
    )
