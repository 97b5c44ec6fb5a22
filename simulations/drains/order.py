"""Whether a real drain began with a canary, and kept to the waves of its forecast."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from simulations.objects import Json
from simulations.outages import is_a_service
from simulations.readiness import Record
from simulations.safety import key_of


def out_of_wave(evicted: Sequence[Json], waves: Sequence[Sequence[str]]) -> Iterator[str]:
    """Yield each eviction that came before one of an earlier wave. `evicted` is in order."""
    wave_of = {node: number for number, wave in enumerate(waves) for node in wave}
    for pod, following in pairwise(evicted):
        if wave_of[pod["spec"]["nodeName"]] > wave_of[following["spec"]["nodeName"]]:
            yield f"{key_of(pod)} went before its wave"


def without_a_canary(evicted: Sequence[Json], records: Mapping[str, Record]) -> Iterator[str]:
    """Yield a fault unless the first Ready pod to go could be spared, and a new one was Ready before the next went.

    Every case has a pod that can be spared and fits anywhere, so no landing can need another order.
    """
    uids = {pod["metadata"]["uid"] for pod in evicted}
    changes = sorted(((each, name) for name in records for each in records[name].changes), key=lambda pair: pair[0].at)
    losses = [(each, name) for each, name in changes if each.uid in uids and not (each.is_gain or each.is_crash)]
    if not losses:
        return
    first, workload = losses[0]
    if not (first.ready and is_a_service(workload)):
        yield f"it began with {key_of(first.pod)}, which could not be spared"
    for second, _ in losses[1:2]:
        if not any(each.is_gain and each.at < second.at for each in records[workload].changes):
            yield f"{key_of(second.pod)} went before the first replacement was Ready"
