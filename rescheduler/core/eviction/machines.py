"""KubeVirt's virtual machines: what an eviction does to one, and which nodes it can migrate to."""

from dataclasses import replace

from rescheduler.core.eviction.rules import Protection, Rule
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import controller_of
from rescheduler.core.model.budgets import Budget
from rescheduler.core.model.frozen import FrozenMap, shared
from rescheduler.core.model.pods import Mark, Pod, PodSpec

_HOST_MODEL, _MIGRATES_FROM = "host-model-cpu.node.kubevirt.io/", "cpu-model-migration.node.kubevirt.io/"
_REQUIRED_FEATURE, _FEATURE = "host-model-required-features.node.kubevirt.io/", "cpu-feature.node.kubevirt.io/"
_VENDOR, _NAMED_MODEL = "cpu-vendor.node.kubevirt.io/", "cpu-model.node.kubevirt.io/"
CPU_LABELS = (_HOST_MODEL, _MIGRATES_FROM, _REQUIRED_FEATURE, _FEATURE, _VENDOR, _NAMED_MODEL)  # prefixes of keys
_GUARD = "kubevirt-disruption-budget-"


def protection_of_machine(pod: Pod, cluster: Cluster) -> Protection | None:
    """Return why a machine's pod may not be evicted. Its owner can accept a stop, but not lift KubeVirt's refusal."""
    machine = controller_of(pod, cluster)
    if machine and machine.cannot_be_evicted:
        return Protection(Rule.NOT_MIGRATABLE, "its virtual machine must migrate and cannot, so KubeVirt refuses")
    if Mark.MAY_EVICT in pod.marks or (machine and machine.migrates):
        return None
    if machine:
        return Protection(Rule.MACHINE, "it runs a virtual machine that would not be migrated")
    unknown = "it runs a virtual machine, and without its VirtualMachineInstance nothing shows that it would migrate"
    return Protection(Rule.MACHINE, unknown)


def migrates(pod: Pod, cluster: Cluster) -> bool:
    return Mark.MACHINE in pod.marks and any(owner.migrates for owner in cluster.owners_of(pod))


def budgets_of_machine(pod: Pod, budgets: list[Budget], cluster: Cluster) -> list[Budget]:
    """Return those of its budgets that count.

    KubeVirt's own only turns an eviction into a migration, and a migration disrupts nothing. But a budget that cannot
    be computed refuses every eviction, and nothing shows that KubeVirt's webhook answers first.
    """
    if migrates(pod, cluster):
        return [each for each in budgets if each.failure]
    return [each for each in budgets if not (each.name.startswith(_GUARD) or (each.owner and each.owner == pod.owner))]


def with_cpu_needs(spec: PodSpec, pod: Pod, cluster: Cluster) -> PodSpec:
    """Return the spec with the selector by which KubeVirt keeps a migration to nodes that suit the machine's CPU.

    A machine has the CPU of the node that it started on, so after a first migration its own selector says it all.
    """
    machine, home = controller_of(pod, cluster), cluster.nodes.get(pod.node)
    if machine is None or not machine.migrates or home is None:
        return spec
    needed = {} if any(key.startswith(_VENDOR) for key in spec.node_selector) else {_VENDOR: _VENDOR}
    if not (machine.has_named_cpu or any(key.startswith((_MIGRATES_FROM, _NAMED_MODEL)) for key in spec.node_selector)):
        needed |= {_HOST_MODEL: _MIGRATES_FROM, _REQUIRED_FEATURE: _FEATURE}
    selector = {
        there + key.removeprefix(here): value
        for key, value in home.node.labels.items()
        for here, there in needed.items()
        if key.startswith(here)
    }
    return shared(replace(spec, node_selector=FrozenMap(spec.node_selector | selector))) if selector else spec
