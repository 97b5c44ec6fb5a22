"""The one place from which an eviction is sent. Whoever calls it has decided that it may be."""

from collections.abc import Callable, Iterable

from rescheduler.core.eviction.departures import has_departed
from rescheduler.core.execution.replies import EvictionResult, Reply, ReplyStatus
from rescheduler.core.model.pods import Pod
from rescheduler.kube.client import Client
from rescheduler.kube.errors import ApiError, Conflict, KubeError, NotFound, ServerError, TooManyRequests, is_transient
from rescheduler.kube.writes import pod_path
from rescheduler.live.live_pod import read_pod
from rescheduler.live.view import View
from rescheduler.schema.kubernetes.kinds import POD

_MIGRATION_STARTED = "Eviction triggered evacuation"  # KubeVirt's webhook says so with a 429


def reply_to(error: KubeError, victim: Pod) -> Reply:
    """Translate an error from the Eviction API into a reply: done, refused, or to be retried."""
    if not isinstance(error, ApiError):
        return Reply(ReplyStatus.RETRY, str(error), EvictionResult.UNKNOWN)
    message = error.message
    if isinstance(error, NotFound) or (isinstance(error, Conflict) and "UID" in message):
        return Reply(ReplyStatus.DONE, message, EvictionResult.GONE)
    if isinstance(error, TooManyRequests) and _MIGRATION_STARTED in message:
        return Reply(ReplyStatus.DONE, message, EvictionResult.MIGRATING)
    final = (
        any(cause.reason == "DisruptionBudget" for cause in error.causes)
        or "denied the request" in message
        or "more than one PodDisruptionBudget" in message
    )
    if final or not is_transient(error):
        said = " ".join([message, *(cause.message for cause in error.causes if cause.message not in message)])
        return Reply(
            ReplyStatus.REFUSED,
            f"the eviction of {victim.key} was refused: {said}",
            EvictionResult.REFUSED,
            (victim.uid,),
        )
    result = EvictionResult.UNKNOWN if isinstance(error, ServerError) else EvictionResult.REFUSED
    return Reply(ReplyStatus.RETRY, str(error), result, retry_after=error.retry_after)


class Evictor:
    """Evicts through the Eviction API, with a UID precondition. `grace` is the seconds that the pod gets to stop."""

    def __init__(self, client: Client, view: View, watch_timeout: float, clock: Callable[[], float]) -> None:
        self._client = client
        self._view = view
        self._watch_timeout = watch_timeout
        self._clock = clock

    async def evict(self, pod: Pod, grace: int, seconds: float, *, was_unanswered: bool) -> Reply:
        """Evict the pod, and show the result in the view. `was_unanswered`: an earlier request may have got through."""
        self._view.expect_eviction(pod, 2 * self._watch_timeout)
        reply = await self._send(pod, grace, seconds, None)
        if reply.result is EvictionResult.EVICTED:
            self._view.evicted(pod, self._clock() + grace)
        elif reply.result is not EvictionResult.UNKNOWN and not was_unanswered:
            self._view.eviction_refused(pod)
        return reply

    async def has_evicted(self, pod: Pod, grace: int, *, is_last_word: bool) -> bool:
        """True if a pod whose eviction got no answer is leaving. Unless the watch shows that, it reads the pod.

        With `is_last_word` no request is on its way any more, so a pod that is still there costs its budget nothing.
        """
        if has_departed(pod.uid, await self._view.when_readable()):
            return True
        if has_left := await self._has_left(pod):
            self._view.evicted(pod, self._clock() + grace)
        elif is_last_word:
            self._view.eviction_refused(pod)
        return has_left

    async def is_any_ready(self, pods: Iterable[Pod]) -> bool:
        """True if a fresh read shows one of the pods Ready, and not terminating."""
        for pod in pods:
            item = await read_pod(self._client, pod)
            if item and isinstance(current := POD.parse(item).value, Pod) and current.ready and not current.terminating:
                return True
        return False

    async def dry_run(self, pod: Pod, grace: int, seconds: float) -> Reply:
        return await self._send(pod, grace, seconds, {"dryRun": "All"})

    async def _send(self, pod: Pod, grace: int, seconds: float, params: dict[str, str] | None) -> Reply:
        options: dict[str, object] = {"preconditions": {"uid": pod.uid}}
        if grace != pod.spec.grace_period:
            options["gracePeriodSeconds"] = grace
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"namespace": pod.namespace, "name": pod.name},
            "deleteOptions": options,
        }
        try:
            await self._client.post(f"{pod_path(pod.namespace, pod.name)}/eviction", eviction, params, timeout=seconds)
        except KubeError as error:
            if isinstance(error, NotFound) and not await self._is_surely_gone(pod):
                return Reply(ReplyStatus.RETRY, f"{error}, but the pod may still be there", EvictionResult.REFUSED)
            return reply_to(error, pod)
        return Reply(ReplyStatus.DONE, result=EvictionResult.EVICTED)

    async def _is_surely_gone(self, pod: Pod) -> bool:
        """A 404 does not show that: it is also the answer when the pod's budget is deleted in mid-request."""
        try:
            return await self._has_left(pod)
        except KubeError:
            return False

    async def _has_left(self, pod: Pod) -> bool:
        current = await read_pod(self._client, pod)
        return current is None or "deletionTimestamp" in current["metadata"]
