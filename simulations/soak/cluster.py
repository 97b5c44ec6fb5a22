"""The cluster that a soak starts with.

Its pods ask only for CPU and none can preempt another, so arithmetic can tell whether a safe plan exists.
"""

from simulations import objects
from simulations.control_plane import ControlPlane
from simulations.objects import GENTLE_CLASS, SHUTDOWN_SECONDS, TOLERATE_ALL

NODES = [f"node-{index}" for index in range(8)]
AGENT, BYSTANDER, DNS, LATECOMER = "agent", "bystander", "dns", "latecomer"
# Every other pod asks for a multiple of 500m, so nobody can use the 100m of the bystander or of the bare pod.
_NODE_CPU = "4700m"


def fill(plane: ControlPlane) -> None:
    """Create the nodes and workloads. `filler` is too large for the cluster, so any freed room has takers."""
    plane.create(objects.gentle_class(), *(objects.node(name, _NODE_CPU) for name in NODES))
    plane.create(
        *(objects.pod(f"bare-{name}", "100m", nodeName=name) for name in NODES),
        # Blocked for good, since a bare pod is never evicted. As the oldest, they head the controller's queue.
        objects.critical_deployment("blocked", _NODE_CPU, replicas=12),
        objects.daemon_set(BYSTANDER, "100m"),
        objects.daemon_set(AGENT, "500m", namespace="kube-system", priorityClassName=GENTLE_CLASS),
        objects.critical_deployment(DNS, "500m", replicas=2),
        objects.deployment(LATECOMER, "500m", replicas=0, tolerations=TOLERATE_ALL),
    )
    plane.wait_running(BYSTANDER, len(NODES))
    plane.wait_running(AGENT, len(NODES))
    plane.create(
        objects.deployment("web", "1", replicas=10, annotations={SHUTDOWN_SECONDS: "1"}),
        objects.stateful_set("db", "1500m", replicas=4, spec={"podManagementPolicy": "Parallel"}),
        objects.deployment("single", "500m"),
        objects.deployment("pair", "500m", replicas=2),
        objects.budget("web", minAvailable=7),
        objects.budget("db", maxUnavailable=1),
    )
    for app, replicas in {"web": 10, "db": 4, "single": 1, "pair": 2}.items():
        plane.wait_running(app, replicas)
    plane.create(
        objects.deployment("competitor", "500m", replicas=6, tolerations=TOLERATE_ALL),
        objects.deployment("filler", "500m", replicas=34, annotations={SHUTDOWN_SECONDS: "2"}),
    )
    plane.wait_unschedulable("filler")
