"""Every write to a node or to a critical pod: the toleration, the hold and the nomination."""

from collections.abc import Callable, Container, Iterable
from contextlib import suppress

from rescheduler.core.model.nodes import HOLD_ANNOTATION, Taint, tolerates
from rescheduler.core.model.pods import Pod
from rescheduler.core.rescue.hold import Hold
from rescheduler.errors import Refused
from rescheduler.kube.client import Client, PatchType
from rescheduler.kube.errors import ApiError, NotFound, is_transient
from rescheduler.kube.writes import all_of, pod_path, retry_on_conflict
from rescheduler.live.live_pod import read_pod
from rescheduler.live.node_holds import NodeTaints, node_taints
from rescheduler.live.view import View
from rescheduler.schema.kubernetes.fields import Json
from rescheduler.schema.stored.hold import write_hold

_MANAGER = "rescheduler"  # the API server takes it from our User-Agent


def _as_json(taint: Taint) -> Json:
    return {"key": taint.key, "value": taint.value, "effect": taint.effect}


def _nominators(metadata: Json) -> set[str]:
    """Return who the API server says has set a pod's `status.nominatedNodeName`."""
    entries = metadata.get("managedFields", ())
    return {each["manager"] for each in entries if "f:nominatedNodeName" in each["fieldsV1"].get("f:status", ())}


class Holds:
    def __init__(self, client: Client, view: View, taint_key: str) -> None:
        self.nominated: set[tuple[str, str]] = set()  # pods, as namespace/name, and nodes; the reply may have been lost
        self._client = client
        self._view = view
        self._taint_key = taint_key

    async def tolerate(self, pod: Pod, taint: Taint) -> None:
        """Add a toleration of the hold's taint to the pod, unless it tolerates that already."""
        if tolerates(pod.spec.tolerations, taint):
            return
        toleration = _as_json(taint) | {"operator": "Equal"}
        path, value = (
            ("/spec/tolerations/-", toleration) if pod.spec.tolerations else ("/spec/tolerations", [toleration])
        )
        patch: list[Json] = [
            {"op": "test", "path": "/metadata/uid", "value": pod.uid},
            {"op": "add", "path": path, "value": value},
        ]
        try:
            await self._client.patch(pod_path(pod.namespace, pod.name), patch, PatchType.JSON)
        except ApiError as error:
            if is_transient(error):
                raise
            raise Refused(f"the toleration for our hold was refused: {error.message}") from error

    async def nominate(self, pod: Pod, node: str) -> bool:
        """Set the pod's `status.nominatedNodeName`. False if admission changed it back."""
        self.nominated.add((pod.key, node))
        patch = {"metadata": {"uid": pod.uid}, "status": {"nominatedNodeName": node}}
        written = await self._client.patch(f"{pod_path(pod.namespace, pod.name)}/status", patch)
        return bool(written["spec"].get("nodeName") or written["status"].get("nominatedNodeName") == node)

    async def clear_nomination(self, pod: Pod, held: Container[str] = ()) -> None:
        """Clear the pod's nomination if it is ours: we wrote it, or it names one of the nodes `held` for the pod.

        From 1.35 the scheduler nominates any pod that is slow to bind, and that must stay. A pod that is gone or was
        replaced is no error.
        """

        async def attempt() -> None:
            current = await read_pod(self._client, pod)
            node = current and current["status"].get("nominatedNodeName")
            if current and node and (node in held or _nominators(current["metadata"]) <= {_MANAGER}):
                unchanged = {"resourceVersion": current["metadata"]["resourceVersion"]}
                patch = {"metadata": unchanged, "status": {"nominatedNodeName": None}}
                await self._client.patch(f"{pod_path(pod.namespace, pod.name)}/status", patch)

        with suppress(NotFound):
            await retry_on_conflict(attempt)

    async def place(self, hold: Hold) -> None:
        """Put the hold's taint and record on each of its nodes. Raise `Refused` if one is held for another pod.

        After a failure some of the nodes may be held. The rescue lifts those when it ends. A command's hold is written
        even if it is there, which renews it.
        """

        def placed(node: NodeTaints) -> Json | None:
            if node.held and not (node.is_held_for(hold.pod_uid) or node.is_shared_with(hold)):
                raise Refused(f"node {node.name} is held for another pod")
            return None if node.carries(hold) and not hold.owner else self._patch(node, hold)

        await all_of(self._change(name, placed) for name in hold.nodes)

    async def lift(self, names: Iterable[str], pod_uid: str | None) -> None:
        """Remove the hold for `pod_uid` from these nodes. With None, remove whatever hold is there."""
        await self.lift_where(names, lambda node: node.held if pod_uid is None else node.is_held_for(pod_uid))

    async def lift_where(self, names: Iterable[str], is_the_one: Callable[[NodeTaints], bool]) -> None:
        """Remove the hold from those of these nodes for which the test is true at the time of the write."""

        def lifted(node: NodeTaints) -> Json | None:
            return self._patch(node, None) if is_the_one(node) else None

        async def lift_one(name: str) -> None:
            with suppress(NotFound):
                await self._change(name, lifted)

        await all_of(map(lift_one, names))

    @staticmethod
    def _patch(node: NodeTaints, hold: Hold | None) -> Json:
        taints = [*node.others, *([_as_json(hold.taint)] if hold else [])]
        annotations = {HOLD_ANNOTATION: write_hold(hold) if hold else None}
        return {
            "metadata": {"resourceVersion": node.version, "annotations": annotations},
            "spec": {"taints": taints or None},
        }

    async def _change(self, name: str, patch_for: Callable[[NodeTaints], Json | None]) -> None:
        """Patch the node with what `patch_for` returns for its current state. None means that nothing needs changing.

        The first try trusts the watched node, since the write is conditional. A None is confirmed by a fresh read.
        """
        path = f"/api/v1/nodes/{name}"
        watched = self._view.nodes.get(name)

        async def attempt() -> None:
            nonlocal watched
            patch, watched = watched and patch_for(watched), None
            if not patch:
                current = await self._client.get(path)
                self._view.node_replied(current)
                patch = patch_for(node_taints(current, self._taint_key))
            if patch:
                self._view.node_replied(await self._client.patch(path, patch))

        await retry_on_conflict(attempt)
