"""Every permission that the controller needs. The chart grants exactly these."""

from collections.abc import Iterable

from rescheduler.kube.permissions import Permission
from rescheduler.schema.kubernetes.kinds import Kind
from rescheduler.schema.stored.ledger import STATE_NAME

_HOLDS = [Permission("get", "nodes"), Permission("patch", "nodes"), Permission("patch", "pods/status")]


def permissions_for(kinds: Iterable[Kind], namespace: str, *, dry_run: bool, leader_elect: bool) -> list[Permission]:
    """Return what `run` needs to watch these kinds, with these flags. `namespace` holds the ledger and the Lease."""
    reads = [Permission(verb, kind.resource, kind.group) for kind in kinds for verb in ("list", "watch")]
    if dry_run:
        return reads
    state_verbs = ("get", "list", "watch", "create", "patch")
    lease_verbs = ("get", "create", "patch", "update") if leader_elect else ()
    return [
        *reads,
        *_HOLDS,
        Permission("patch", "pods"),
        Permission("create", "pods/eviction"),
        Permission("create", "events"),
        *(Permission(verb, "configmaps", "", namespace, STATE_NAME) for verb in state_verbs),
        *(Permission(verb, "leases", "coordination.k8s.io", namespace, STATE_NAME) for verb in lease_verbs),
    ]


def permissions_to_release(*, dry_run: bool) -> list[Permission]:
    """Return what `run --release-holds` needs."""
    return [Permission("list", "nodes"), Permission("list", "pods"), *([] if dry_run else _HOLDS)]
