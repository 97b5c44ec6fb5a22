"""Which pods a namespace's Pod Security level refuses. The API server's own exemptions cannot be seen."""

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.nodes import Namespace
from rescheduler.core.model.pods import PodSpec

BASELINE, RESTRICTED = "baseline", "restricted"


def pod_security_refusal(spec: PodSpec, namespace: str, cluster: Cluster) -> str | None:
    """Return, as a clause, what the namespace's level forbids in a pod of this spec."""
    known = cluster.all(Namespace).get(namespace)
    if known is None or (level := known.pod_security) is None:
        return None
    pinned = known.pod_security_version
    version = cluster.minor_version if pinned is None else min(pinned, cluster.minor_version)
    forbidden = (each for each in spec.violations if level in (RESTRICTED, each.level))
    first = min((each for each in forbidden if each.since <= version < each.until), default=None)
    return f"the Pod Security level {level} of the namespace {namespace} forbids {first.what}" if first else None
