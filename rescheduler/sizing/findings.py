"""What a report has to say besides its figures."""

from dataclasses import dataclass
from enum import StrEnum


class Code(StrEnum):
    """The values are stable: JSON and CSV carry them."""

    # About one container, or one namespace's quota
    NOT_ENOUGH_DATA = "not_enough_data"
    NO_DATA = "no_data"
    GAPS = "gaps"
    INVALID_SAMPLES = "invalid_samples"
    IDLE = "idle"
    OPTIMAL = "optimal"
    REQUEST_UNSET = "request_unset"
    LIMIT_UNSET = "limit_unset"
    THROTTLED = "throttled"
    LIMIT_BELOW_PEAK = "limit_below_peak"
    OOM_KILLED = "oom_killed"
    MEMORY_GROWING = "memory_growing"
    LIMIT_RANGE = "limit_range"
    AUTOSCALED = "autoscaled"
    INJECTED = "injected"
    MIG_FITS = "mig_fits"
    MIG_UNSUPPORTED = "mig_unsupported"
    QUOTA_COVERS_REQUESTS = "quota_covers_requests"
    # About a workload
    NO_PATCH = "no_patch"
    LOSES_GUARANTEED = "loses_guaranteed"
    OVER_QUOTA = "over_quota"
    FITS_NO_NODE = "fits_no_node"
    NO_ROOM_NOW = "no_room_now"
    # About the data as a whole
    METRIC_MISSING = "metric_missing"
    DUPLICATE_SERIES = "duplicate_series"
    PARTIAL_REPLY = "partial_reply"
    QUERY_FAILED = "query_failed"
    NO_PODS = "no_pods"
    NOT_SIMULATED = "not_simulated"
    NOT_IN_SNAPSHOT = "not_in_snapshot"


@dataclass(frozen=True, slots=True)
class Finding:
    code: Code
    message: str
    resource: str | None = None


def span(intervals: int) -> str:
    """Format a number of 15-minute intervals as a duration. Rounds down, so too little never reads as enough."""
    if intervals < 8:
        return f"{intervals * 15} min"
    return f"{intervals // 4} h" if intervals < 192 else f"{intervals * 10 // 96 / 10:g} days"
