"""Reports what really came of rescues: where replacements went, and what the scheduler and the kubelets did."""

from collections.abc import Awaitable, Callable
from functools import partial

from rescheduler.controller.context import Context
from rescheduler.core.model.pods import Pod
from rescheduler.core.rescue.landings import Landings
from rescheduler.core.rescue.machine import Rescue
from rescheduler.core.rescue.preemptions import Observed, Preemptions
from rescheduler.core.rescue.vacancies import vacancy_after
from rescheduler.kube.client import Client
from rescheduler.live.live_pod import read_pod


class FollowUp:
    def __init__(self, context: Context, client: Client) -> None:
        self.landings = Landings()
        self._context = context
        self._client = client
        self._preemptions = Preemptions()
        self._starting: dict[str, Rescue] = {}  # by the pod's UID, until it has started
        self._vanished: list[tuple[Rescue, Pod]] = []  # rescued pods that ended between binding and starting

    def __bool__(self) -> bool:
        """True while there is something that time alone can settle."""
        return bool(self.landings or self._preemptions)

    def follow(self, rescue: Rescue) -> None:
        """Take note of the rescue's state. Call it when the rescue begins, and after each step before its action."""
        cluster = self._context.view.cluster
        if rescue.id not in self.landings and not rescue.is_link:
            self._starting[rescue.plan.pod.uid] = rescue
        self.landings.follow(rescue, cluster, self._context.clock())

    def see(self, before: Pod | None, after: Pod | None) -> bool:
        """Take note of a change to a pod. Return True if there is now something to report or to wait for."""
        if after:
            self._preemptions.see(before, after, self._context.view.cluster, self._context.clock())
            if after.started or after.terminating:
                self._starting.pop(after.uid, None)
        elif before and (rescue := self._starting.pop(before.uid, None)) and before.node:
            self._vanished.append((rescue, before))
        return bool(self._vanished or self._preemptions)

    def report(self, start_chore: Callable[[str, Callable[[], Awaitable[None]]], None], *, last_chance: bool) -> None:
        """Report what has become clear. With `last_chance`, report the rest too."""
        context, now = self._context, self._context.clock()
        rooms = {name for name, node in context.view.held.items() if node.hold and node.hold.room}
        for landing in self.landings.resolve(context.view.cluster, now, rooms, last_chance=last_chance):
            context.report.landed(landing)
        for observed in self._preemptions.resolve(now, last_chance=last_chance):
            self._report_preemption(observed, now)
        while self._vanished:
            rescue, pod = self._vanished.pop()
            start_chore(f"status of pod {pod.uid}", partial(self._report_rejection, rescue, pod))

    def _report_preemption(self, observed: Observed, now: float) -> None:
        report, store, cluster = self._context.report, self._context.store, self._context.view.cluster
        if cause := self.landings.cause_of(observed.by.uid):
            rescue, replaced = cause
            self.landings.follow_preempted(rescue, observed, cluster, now)
            if store.ledger:
                vacancies = vacancy_after(observed, rescue, store.ledger, cluster, now)
                store.later(lambda ledger: ledger.with_vacancies(vacancies))
            report.preempted_for_replacement(observed, rescue, replaced)
        elif self._context.policy.is_critical(observed.by):
            report.preempted_for_critical_pod(observed)

    async def _report_rejection(self, rescue: Rescue, pod: Pod) -> None:
        """The watch shows a finished pod only as deleted, so its last status takes a read."""
        current = await read_pod(self._client, pod)
        if current is None:
            why = "it ended before it started and is gone, so its kubelet probably refused it"
            self._context.report.rejected(rescue, pod, "unknown", why)
        elif reason := current.get("status", {}).get("reason"):  # a pod whose containers ran has none
            self._context.report.rejected(rescue, pod, reason, current["status"].get("message", ""))
