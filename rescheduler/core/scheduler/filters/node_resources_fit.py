"""Requests against allocatable: CPU, memory, extended resources and the number of pods."""

from collections.abc import Iterator

from rescheduler.core.index.nodes import NodeState
from rescheduler.core.model.resources import describe_amount, format_amount, is_a_device_count, resource_label
from rescheduler.core.scheduler.filters.interface import Demand, Filter, FilterInput, FilterResult, Refusal

NAME = "NodeResourcesFit"


def check(given: FilterInput) -> FilterResult:
    requests = given.pod.requests

    def refusals(state: NodeState) -> Iterator[Refusal]:
        for name, wanted in sorted(requests.items()):
            short = wanted - state.free.get(name, 0)
            if short <= 0:
                continue
            label, allocatable = resource_label(name), state.node.allocatable.get(name, 0)
            if wanted > allocatable:
                detail = (
                    f"needs {describe_amount(name, wanted)}, and the node has {format_amount(name, allocatable)} in all"
                )
                little = "few" if is_a_device_count(name) else "little"
                yield Refusal(NAME, f"too {little} {label} even when empty", detail, None, name)
            else:
                freed_by = [(pod, amount) for pod in state.pods.values() if (amount := pod.requests.get(name))]
                detail = f"short of {describe_amount(name, short)}"
                yield Refusal(
                    NAME, f"not enough {label}", detail, Demand(short, freed_by), name, name in state.node.by_dra
                )

    return FilterResult(given.cluster.nodes.with_room(requests), refusals, given.among)


FILTER = Filter("not enough room", check)
