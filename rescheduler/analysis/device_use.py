"""Which pods use a node's DRA devices, for the drawing of a plan."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.devices import EXTENDED
from rescheduler.core.model.frozen import FrozenMap
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.resources import devices_of
from rescheduler.core.plans.plan import Plan


def with_devices_in_use(pods: Iterable[Pod], cluster: Cluster, plan: Plan) -> tuple[Pod, ...]:
    """Return one node's pods, each with all the devices that it has in its requests.

    Planning counts only what a pod's own claims ask for by number. A shared claim is shown with one of its pods,
    which stays if any does.
    """
    if not cluster.devices.by_holder:
        return tuple(pods)
    found, shown, lost = list[Pod](), set[str](), {each.uid for each in plan.lost}
    for pod in sorted(pods, key=lambda each: (each.uid in lost, each.key)):
        held = Counter[str]()
        for claim in cluster.devices.by_holder.members(pod.uid) if pod.spec.device_claims else ():
            if claim.key not in shown and claim.name != pod.made_claims.get(EXTENDED):
                shown.add(claim.key)
                classes = {each.name: each.device_class for options in claim.wanted.requests for each in options}
                taken = (each for each in claim.allocated or () if each.request in classes and not each.is_admin)
                held.update(devices_of(classes[each.request]) for each in taken)
        more = {name: count for name, count in held.items() if count > pod.requests.get(name, 0)}
        found.append(replace(pod, resized=FrozenMap(pod.requests | more)) if more else pod)
    return tuple(found)
