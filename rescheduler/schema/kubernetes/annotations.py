"""The annotations and labels by which a pod asks for special treatment."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Final

from typing_extensions import TypedDict

from rescheduler.core.model.frozen import Labels
from rescheduler.core.model.operators import CLUSTER_API_DRAIN
from rescheduler.core.model.pods import PLACEHOLDER, Mark
from rescheduler.schema.durations import parse_duration
from rescheduler.schema.kubernetes.fields import is_false, is_true
from rescheduler.schema.kubernetes.groups import GANG_KEYS

CRITICAL, OLD_CRITICAL = "rescheduler.io/critical", "scheduler.alpha.kubernetes.io/critical-pod"
INDEX_FAILURES: Final = "batch.kubernetes.io/job-index-failure-count"
_MIRROR = "kubernetes.io/config.mirror"
_EVICT, _SAFE_TO_EVICT = "rescheduler.io/evict", "cluster-autoscaler.kubernetes.io/safe-to-evict"
_REPLACED = "rescheduler.io/replaced"
_DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
_EVICTION_MIGRATES = "descheduler.alpha.kubernetes.io/request-evict-only"  # KubeVirt puts it on its launcher pods

# The pod annotations that we read. A snapshot leaves out all others.
PodAnnotations = TypedDict(
    "PodAnnotations",
    {
        "rescheduler.io/critical": str,
        "rescheduler.io/evict": str,
        "rescheduler.io/replaced": str,
        "scheduler.alpha.kubernetes.io/critical-pod": str,
        "cluster-autoscaler.kubernetes.io/safe-to-evict": str,
        "karpenter.sh/do-not-disrupt": str,
        "kubernetes.io/config.mirror": str,
        "descheduler.alpha.kubernetes.io/request-evict-only": str,
        "scheduling.k8s.io/group-name": str,
        "scheduling.volcano.sh/group-name": str,
        "kueue.x-k8s.io/pod-group-name": str,
        "kueue.x-k8s.io/pod-group-total-count": str,
        "leaderworkerset.sigs.k8s.io/size": str,
        "batch.kubernetes.io/job-index-failure-count": str,
    },
    total=False,
)
MARKING_LABELS = GANG_KEYS | {_EVICT, _SAFE_TO_EVICT, _DO_NOT_DISRUPT, _REPLACED, CLUSTER_API_DRAIN, PLACEHOLDER}


def marks_of(annotations: Mapping[str, object], labels: Labels) -> Mark:
    """Return the marks that a pod's annotations and labels ask for.

    The keys in `MARKING_LABELS` count as labels too: whoever put a do-not-evict key there meant it. For the same
    reason, a value that we do not know is a no.
    """
    if not annotations and MARKING_LABELS.isdisjoint(labels):
        return Mark.NONE
    if PLACEHOLDER in labels:  # its do-not-evict keys are meant for the autoscalers
        return Mark.PLACEHOLDER | Mark.MAY_EVICT
    marking = tuple(item for item in labels.items() if item[0] in MARKING_LABELS)
    return _marks(tuple(annotations.items())) | _marks(marking)


@lru_cache(maxsize=256)
def _marks(items: tuple[tuple[str, str], ...]) -> Mark:
    said = dict(items)
    do_not_disrupt = said.get(_DO_NOT_DISRUPT, "false")
    found = {
        Mark.ASKS_CRITICAL: is_true(said.get(CRITICAL)) or not is_false(said.get(OLD_CRITICAL, "false")),
        Mark.DO_NOT_EVICT: (
            not is_true(said.get(_EVICT, "true"))
            or not is_true(said.get(_SAFE_TO_EVICT, "true"))
            or not (is_false(do_not_disrupt) or duration_of(do_not_disrupt))
        ),
        Mark.MAY_EVICT: is_true(said.get(_EVICT)),
        Mark.SAFE_TO_EVICT: is_true(said.get(_SAFE_TO_EVICT)),
        Mark.REPLACED: is_true(said.get(_REPLACED)),
        Mark.LEFT_BY_DRAINS: said.get(CLUSTER_API_DRAIN) == "skip",
        Mark.LEFT_TO_FINISH: said.get(CLUSTER_API_DRAIN) == "wait-completed",
        Mark.MIRROR: _MIRROR in said,
        Mark.GANG: any(said.get(key) for key in GANG_KEYS),
        Mark.MACHINE: _EVICTION_MIGRATES in said,
    }
    return Mark(sum(mark.value for mark, present in found.items() if present))


def protected_for(annotations: Mapping[str, object], labels: Labels) -> float:
    """Return for how many seconds from its start a pod asks Karpenter not to disrupt it. 0 if it names no time."""
    if _DO_NOT_DISRUPT not in annotations and _DO_NOT_DISRUPT not in labels:
        return 0.0
    values = annotations.get(_DO_NOT_DISRUPT), labels.get(_DO_NOT_DISRUPT)
    return max([duration_of(value) for value in values if isinstance(value, str)], default=0.0)


def duration_of(value: str) -> float:
    """Return the seconds of a positive duration, and 0 for any other text."""
    try:
        return max(0.0, parse_duration(value))
    except ValueError:
        return 0.0
