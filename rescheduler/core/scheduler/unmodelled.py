"""What a pod may need that the filters do not cover."""

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.devices import BY_CLASS_NAME
from rescheduler.core.model.pods import Pod
from rescheduler.core.scheduler.devices.needs import has_unknown_devices
from rescheduler.core.scheduler.devices.survey import UNDECIDED
from rescheduler.core.scheduler.filters.dynamic_resources import flaw_in_devices


def unmodelled_need(pod: Pod, cluster: Cluster) -> str | None:
    """Return, as a noun phrase, what makes the filters' answer for this pod unreliable. None if nothing does."""
    if has_unknown_devices(pod, cluster):
        return "resource claims (DRA) with no objects of resource.k8s.io/v1 behind them"
    if (flaw := flaw_in_devices(pod, cluster)) and flaw.cause == UNDECIDED:
        return f"{flaw.summary} ({flaw.detail})" if flaw.detail else flaw.summary
    for name in pod.requests:
        if name.startswith(BY_CLASS_NAME) and name not in cluster.served_by_dra:
            return f"a request for {name}, with no sign of a DeviceClass that serves it"
    return pod.spec.unmodelled
