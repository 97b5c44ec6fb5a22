"""Short constructors of core values. CPU is in millicores."""

from dataclasses import fields

from hypothesis import settings

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.budgets import Budget
from rescheduler.core.model.frozen import EMPTY, FrozenMap, shared
from rescheduler.core.model.nodes import HOSTNAME, ZONE, Node, Toleration
from rescheduler.core.model.pods import AffinityTerm, Container, Owner, Pod, PodSpec
from rescheduler.core.model.policy import CRITICAL_CLASS, Policy
from rescheduler.core.model.selectors import EVERYTHING, Selector
from rescheduler.core.model.workloads import Workload
from rescheduler.core.planner.room import plan_for

GPU = "nvidia.com/gpu"
NOW = 1_000_000.0
TOLERATES_ALL = (Toleration(value=None),)
_SPEC_FIELDS = {field.name for field in fields(PodSpec)}


def amounts(cpu, more=None, pods=1):
    return shared(FrozenMap({name: n for name, n in {"cpu": cpu, "pods": pods, **(more or {})}.items() if n}))


def node(name, cpu, *, zone=None, labels=None, more=None, **rest):
    labels = {HOSTNAME: name, **({ZONE: zone} if zone else {}), **(labels or {})}
    return Node(name, amounts(cpu, more, pods=110), FrozenMap(labels), **rest)


def pod(name, cpu, on=None, *, more=None, namespace="default", kind="ReplicaSet", **rest):
    """`web-1` has the label app=web and the owner web. Other keywords are fields of the pod or of its spec."""
    app = name.split("-")[0]
    spec = {key: rest.pop(key) for key in list(rest) if key in _SPEC_FIELDS}
    if "node_selector" in spec:
        spec["node_selector"] = FrozenMap(spec["node_selector"])
    spec.setdefault("containers", (Container("main", amounts(cpu, more, pods=0), spec.get("limits", EMPTY)),))
    rest.setdefault("owner", Owner("apps/v1", kind, app, app))
    rest.setdefault("labels", FrozenMap({"app": app}))
    return Pod(name, namespace, name, shared(PodSpec(amounts(cpu, more), **spec)), node=on, **rest)


def critical(cpu, name="critical", **rest):
    gentle = {"priority": 10**9, "priority_class": CRITICAL_CLASS, "may_preempt": False}
    return pod(name, cpu, **{"namespace": "kube-system", "unschedulable_since": NOW, **gentle, **rest})


def of_app(app):
    return Selector.of({"app": app})


def near(app, key=HOSTNAME):
    """One term, for affinity or anti-affinity, over all namespaces."""
    return (AffinityTerm(of_app(app), key, namespace_selector=EVERYTHING),)


def budget(app, allowed, *, name=None, **rest):
    return Budget("default", name or app, of_app(app), allowed, **rest)


def workload(app, kind="ReplicaSet", **rest):
    return Workload("apps/v1", kind, "default", app, app, **rest)


def plan(pending, *values, **policy):
    return plan_for(pending, Cluster([pending, *values]), Policy(**policy), NOW)


def victims(a_plan):
    return sorted(victim.pod.name for victim in a_plan.moves)


def times_the_profile(factor):
    """Hypothesis settings with that many times the examples of HYPOTHESIS_PROFILE."""
    return settings(max_examples=factor * settings().max_examples)
