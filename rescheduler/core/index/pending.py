"""The pending pods by their spec, since thousands may be waiting and most are alike."""

from collections.abc import Iterator, Sequence

from rescheduler.core.index.labels import Groups
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import queue_order


class PendingBySpec:
    """Iterating over it yields the pods of each spec, in the order of the scheduler's queue."""

    def __init__(self) -> None:
        self._pods: Groups[int, Pod] = Groups()  # by the id of the spec, which equal specs share
        self._in_order: dict[int, list[Pod]] = {}  # a cache

    def set_member(self, pod: Pod, present: bool) -> None:
        self._pods.set_member(id(pod.spec), pod.uid, pod, present)
        self._in_order.pop(id(pod.spec), None)

    def __iter__(self) -> Iterator[Sequence[Pod]]:
        for key in self._pods.keys() - self._in_order.keys():
            self._in_order[key] = sorted(self._pods[key].values(), key=queue_order)
        return iter(list(self._in_order.values()))
