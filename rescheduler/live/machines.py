"""Reads a virtual machine afresh before its pod is evicted.

No watch shows machines, and the same request that migrates one stops it once it can no longer migrate.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import quote

from rescheduler.core.execution.move import Action, Execution
from rescheduler.core.execution.replies import Reply
from rescheduler.core.index.owners import controller_of
from rescheduler.core.model.pods import Mark, Owner, Pod
from rescheduler.core.model.workloads import Workload
from rescheduler.errors import Refused
from rescheduler.kube.client import Client
from rescheduler.kube.discovery import namespaced_resource
from rescheduler.kube.errors import Forbidden
from rescheduler.live.execution.actions import DONE, EvictionLog, MoveActions, replied
from rescheduler.live.owner_reads import find, read_workload
from rescheduler.live.view import View
from rescheduler.schema.kubernetes.custom_owners import is_machine


@dataclass(frozen=True)
class MachineCheckedActions(MoveActions):
    """Sends no eviction that counts on a migration, unless a fresh read shows that the machine would migrate."""

    client: Client
    view: View
    may_stop_any: bool = False  # as by --override=machine

    async def perform(self, execution: Execution, audit: EvictionLog) -> Reply:
        if execution.in_flight is Action.EVICT:
            reply = await replied(self._confirm(move.pod for move in execution.sending))
            if reply is not DONE:
                return reply
        return await super().perform(execution, audit)

    async def _confirm(self, pods: Iterable[Pod]) -> None:
        """Raise `Refused` if a machine would not migrate after all. The view gets what was read, for the next plan."""
        for pod in pods:
            if not (pod.owner and is_machine(pod.owner.api_version, pod.owner.kind)):
                continue
            known = controller_of(pod, await self.view.when_readable())
            if (self.may_stop_any or Mark.MAY_EVICT in pod.marks) and not (known and known.migrates):
                continue  # the plan is to stop it, as its owner or the operator allows
            machine = await self._machine(pod.namespace, pod.owner)
            self.view.show_owner(pod.owner.uid, machine)
            if not (machine and machine.migrates):
                raise Refused(f"a fresh read does not show that the virtual machine of {pod.key} would migrate")

    async def _machine(self, namespace: str, owner: Owner) -> Workload | None:
        """Return the machine, or None if it is gone or we may no longer list it."""
        with suppress(Forbidden):
            if resource := await namespaced_resource(self.client, owner.api_version, owner.kind):
                item = await find(self.client, f"{resource.path(namespace)}/{quote(owner.name, safe='')}")
                if item and item["metadata"]["uid"] == owner.uid:
                    return await read_workload(self.client, resource, owner.kind, item)
        return None
