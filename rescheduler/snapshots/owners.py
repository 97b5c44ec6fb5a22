"""Matches owner references to workloads. In a hand-written file, one side often has a uid and the other none."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from rescheduler.core.model.pods import Owner
from rescheduler.core.model.workloads import Workload
from rescheduler.schema.kubernetes.fields import stand_in_uid


class Owners:
    """Call `resolve` for each pod, then `workloads`. A custom resource is kept only if something refers to it."""

    def __init__(self, built_in: list[Workload], custom: Collection[Workload]) -> None:
        self._wanted = list(built_in)
        self._unreferenced = {each.uid: each for each in custom}
        self._by_name = {stand_in_uid(w.kind, w.namespace, w.name): w for w in (*custom, *built_in)}
        self._any_without_uid = any(key == each.uid for key, each in self._by_name.items())

    def resolve(self, owner: Owner | None, namespace: str) -> Owner | None:
        """Return the reference with the uid of its workload. If it has that already, it is the same object."""
        if owner is None:
            return None
        if self._any_without_uid or owner.uid in self._by_name:
            by_name = stand_in_uid(owner.kind, namespace, owner.name)
            if (workload := self._by_name.get(by_name)) and by_name in (owner.uid, workload.uid):
                owner = replace(owner, uid=workload.uid)
        if owner.uid in self._unreferenced:
            self._wanted.append(self._unreferenced.pop(owner.uid))
        return owner

    def workloads(self) -> Iterator[Workload]:
        for workload in self._wanted:  # `resolve` appends to this list as it follows owners upwards
            owner = self.resolve(workload.owner, workload.namespace)
            yield workload if owner is workload.owner else replace(workload, owner=owner)
